#include "control/pools/pool.h"

#include <gtest/gtest.h>

namespace apilb {
namespace {

TEST(Pool, TwoHaveTheirOwnViewOfOneBackend) {
  Log log(LogFormat::kText, [](std::string_view) {});
  const auto never = [](const Address&) { return false; };
  const Pool::Host host{.locality = {never, never}, .log = log, .notify = [] {}};
  const PoolOptions options{.backends = {"127.0.0.1", "127.0.0.2"},
                            .check = {.mode = CheckMode::kNone}};
  const Time now = Clock::now();
  const auto first = Pool::Start(options, host, {"first"}, now).value();
  const auto second = Pool::Start(options, host, {"second"}, now).value();

  first->Advance({}, now);  // An order would wait for the probes that this starts.
  std::optional<absl::StatusOr<Change>> outcome;
  first->Give(
      {Order::Kind::kDrain, ParseTargets({{"127.0.0.1"}}, 6443).value()},
      [&outcome](const absl::StatusOr<Change>& change) { outcome = change; }, now);
  for (Pool* pool : {second.get(), first.get()}) {
    EXPECT_FALSE(outcome);
    pool->Advance({}, now);
  }
  EXPECT_TRUE(outcome.value().value().changed);
  EXPECT_EQ(SharedPool::View(first->published(), 0)->members.size(), 1U);
  EXPECT_EQ(SharedPool::View(second->published(), 0)->members.size(), 2U);
  EXPECT_EQ(second->Snapshot().registry.saved, SavedState());
}

}  // namespace
}  // namespace apilb
