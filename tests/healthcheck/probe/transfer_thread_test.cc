#include "healthcheck/probe/transfer_thread.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <future>
#include <vector>

namespace apilb {
namespace {

using Urgency = TransferThread::Urgency;

// Runs one job of each given urgency, all of which always want another turn. Returns how many of
// `total` turns each got, counted from when all have begun.
std::vector<int> ShareOut(const std::vector<Urgency>& urgencies, int total) {
  std::vector<int> turns(urgencies.size());
  std::vector<bool> begun(urgencies.size());
  std::promise<void> done;
  auto thread = TransferThread::Share("test", {}, nullptr).value();
  for (size_t i = 0; i < urgencies.size(); ++i) {
    thread->Add(/*send_proxy=*/false, [&, i](const OpenHttpChannel& /*open*/) {
      return [&, i](const TransferThread::Call& call) {
        const bool all_begun = std::count(begun.begin(), begun.end(), false) == 0;
        begun[i] = true;  // A job has its own urgency only after its first turn.
        if (total > 0 && all_begun) {
          ++turns[i];
          if (--total == 0) done.set_value();
        }
        return TransferThread::Next{call.now, urgencies[i]};
      };
    });
  }
  done.get_future().wait();
  thread.reset();
  return turns;
}

TEST(TransferThreadTest, UrgentJobsGetMostTurnsAndNoJobIsStarved) {
  using enum TransferThread::Urgency;
  EXPECT_EQ(ShareOut({kLow, kNormal, kHigh}, 800), (std::vector{100, 200, 500}));
  EXPECT_EQ(ShareOut({kLow, kLow, kLow, kLow, kNormal}, 800), (std::vector{25, 25, 25, 25, 700}));
  EXPECT_EQ(ShareOut({kHigh, kHigh}, 800), (std::vector{400, 400}));
}

}  // namespace
}  // namespace apilb
