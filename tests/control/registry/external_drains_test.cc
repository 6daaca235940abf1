#include <gmock/gmock.h>

#include "tests/control/registry/registry_fixture.h"

namespace apilb {
namespace {

using std::chrono::seconds;
using testing::ElementsAre;

class ExternalDrainsTest : public RegistryTest {
 protected:
  void SetUp() override {
    drain_issuer_ = "fleet";
    options_.check.evict_after = options_.check.evict_unready_after = Duration::zero();
    Start({kA, kB});
    for (const char* address : {kA, kB}) Probe(address, {Found::kReady});
  }
  void SetDrains(const std::vector<const char*>& addresses, std::optional<Duration> deadline = {}) {
    Drains drains;
    for (const char* address : addresses) drains[ParseBackendSpec(address, 1).value()] = deadline;
    registry_->OnExternalDrains(drains, now_);
    CloseDue();
  }
  std::string Intents() { return StatusAt(kA).intent + " " + StatusAt(kB).intent; }
};

TEST_F(ExternalDrainsTest, HoldBesideALocalOneAndNeitherUndoesTheOther) {
  SetDrains({kA});
  EXPECT_THAT(StatusAt(kA).drained_by, ElementsAre("fleet"));
  Do(OrderKind::kDrain, kA);
  EXPECT_THAT(StatusAt(kA).drained_by, ElementsAre("local", "fleet"));
  SetDrains({});
  EXPECT_THAT(StatusAt(kA).drained_by, ElementsAre("local"));
  SetDrains({kA});
  Do(OrderKind::kUndrain, kA);
  EXPECT_TRUE(Give({.kind = OrderKind::kReset}).ok());
  EXPECT_EQ(Intents(), "draining active");
}

TEST_F(ExternalDrainsTest, OutlastARestartButNotTheFlag) {
  SetDrains({kA}, seconds(30));
  const SavedState saved = registry_->saved();
  Restart({kA, kB});
  EXPECT_EQ(registry_->saved(), saved);
  EXPECT_EQ(Intents(), "draining active");
  drain_issuer_.clear();
  Restart({kA, kB});
  EXPECT_EQ(Intents(), "active active");
}

TEST_F(ExternalDrainsTest, CloseConnectionsByTheirDeadlineAcrossAReload) {
  Open(kA, 10);
  SetDrains({kA}, seconds(10));
  Pass(seconds(5));
  const int left = static_cast<int>(BackendAt(kA).connections());
  EXPECT_THAT(left, testing::AllOf(testing::Gt(0), testing::Lt(10)));
  Reload();
  Open(kA, left);
  Pass(seconds(5));
  EXPECT_EQ(BackendAt(kA).connections(), 0U);
}

TEST_F(ExternalDrainsTest, AreSuspendedWithTheirClosesWhileNoOtherIsUsable) {
  Open(kA, 10);
  SetDrains({kA}, seconds(10));
  Probe(kB, {Found::kRefused});
  EXPECT_EQ(Intents(), "active active");
  const uint32_t open = BackendAt(kA).connections();
  Pass(seconds(60));
  EXPECT_EQ(BackendAt(kA).connections(), open);
  Probe(kB, {Found::kReady});
  EXPECT_EQ(Intents(), "draining active");
  Pass(seconds(10));
  EXPECT_EQ(BackendAt(kA).connections(), 0U);
}

TEST_F(ExternalDrainsTest, OfEveryBackendStrandNobody) {
  Open(kA, 3);
  SetDrains({kA, kB}, seconds(0));
  EXPECT_EQ(Intents(), "active active");
  EXPECT_EQ(BackendAt(kA).connections(), 3U);
}

TEST_F(ExternalDrainsTest, BeginAndEndTheClosesOfARemovedBackend) {
  Open(kA, 10);
  SetDrains({kA}, seconds(10));
  Do(OrderKind::kRemove, kA);
  SetDrains({});
  const uint32_t open = BackendAt(kA).connections();
  Pass(seconds(60));
  ASSERT_GT(open, 0U);
  EXPECT_EQ(BackendAt(kA).connections(), open);
  SetDrains({kA}, seconds(10));
  Pass(seconds(10));
  EXPECT_EQ(BackendAt(kA).connections(), 0U);
}

TEST_F(ExternalDrainsTest, HoldForABackendThatComesLater) {
  SetDrains({kC});
  Do(OrderKind::kAdd, kC);
  EXPECT_EQ(StatusAt(kC).intent, "draining");
}

}  // namespace
}  // namespace apilb
