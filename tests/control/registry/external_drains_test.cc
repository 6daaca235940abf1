#include <gmock/gmock.h>

#include "control/fleet/fleet_orders.h"
#include "tests/control/registry/registry_fixture.h"

namespace apilb {
namespace {

using std::chrono::seconds;
using testing::ElementsAre;

class FleetDrainsTest : public RegistryTest {
 protected:
  void SetUp() override {
    options_.fleet = "n/f";
    options_.check.evict_after = options_.check.evict_unready_after = Duration::zero();
    Start({kA, kB});
    for (const char* address : {kA, kB}) Probe(address, {Found::kReady});
  }
  void FleetDrains(const std::vector<const char*>& addresses,
                   std::optional<Duration> deadline = {}) {
    apilb::FleetDrains drains;
    for (const char* address : addresses) drains[ParseBackendSpec(address, 1).value()] = deadline;
    registry_->OnFleetDrains(drains, now_);
    CloseDue();
  }
  std::string Intents() { return StatusAt(kA).intent + " " + StatusAt(kB).intent; }
};

TEST_F(FleetDrainsTest, HoldBesideALocalOneAndNeitherUndoesTheOther) {
  FleetDrains({kA});
  EXPECT_THAT(StatusAt(kA).drained_by, ElementsAre("fleet"));
  Do(OrderKind::kDrain, kA);
  EXPECT_THAT(StatusAt(kA).drained_by, ElementsAre("local", "fleet"));
  FleetDrains({});
  EXPECT_THAT(StatusAt(kA).drained_by, ElementsAre("local"));
  FleetDrains({kA});
  Do(OrderKind::kUndrain, kA);
  EXPECT_TRUE(Give({.kind = OrderKind::kReset}).ok());
  EXPECT_EQ(Intents(), "draining active");
}

TEST_F(FleetDrainsTest, OutlastARestartButNotTheFlag) {
  FleetDrains({kA}, seconds(30));
  const SavedState saved = registry_->saved();
  Restart({kA, kB});
  EXPECT_EQ(registry_->saved(), saved);
  EXPECT_EQ(Intents(), "draining active");
  options_.fleet.clear();
  Restart({kA, kB});
  EXPECT_EQ(Intents(), "active active");
}

TEST_F(FleetDrainsTest, CloseConnectionsByTheirDeadlineAcrossAReload) {
  Open(kA, 10);
  FleetDrains({kA}, seconds(10));
  Pass(seconds(5));
  const int left = static_cast<int>(BackendAt(kA).connections());
  EXPECT_THAT(left, testing::AllOf(testing::Gt(0), testing::Lt(10)));
  Reload();
  Open(kA, left);
  Pass(seconds(5));
  EXPECT_EQ(BackendAt(kA).connections(), 0U);
}

TEST_F(FleetDrainsTest, AreSuspendedWithTheirClosesWhileNoOtherIsUsable) {
  Open(kA, 10);
  FleetDrains({kA}, seconds(10));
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

TEST_F(FleetDrainsTest, OfEveryBackendStrandNobody) {
  Open(kA, 3);
  FleetDrains({kA, kB}, seconds(0));
  EXPECT_EQ(Intents(), "active active");
  EXPECT_EQ(BackendAt(kA).connections(), 3U);
}

TEST_F(FleetDrainsTest, BeginAndEndTheClosesOfARemovedBackend) {
  Open(kA, 10);
  FleetDrains({kA}, seconds(10));
  Do(OrderKind::kRemove, kA);
  FleetDrains({});
  const uint32_t open = BackendAt(kA).connections();
  Pass(seconds(60));
  ASSERT_GT(open, 0U);
  EXPECT_EQ(BackendAt(kA).connections(), open);
  FleetDrains({kA}, seconds(10));
  Pass(seconds(10));
  EXPECT_EQ(BackendAt(kA).connections(), 0U);
}

TEST_F(FleetDrainsTest, HoldForABackendThatComesLater) {
  FleetDrains({kC});
  Do(OrderKind::kAdd, kC);
  EXPECT_EQ(StatusAt(kC).intent, "draining");
}

}  // namespace
}  // namespace apilb
