#include "control/registry/rebalancer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>
#include <random>
#include <vector>

#include "tests/control/registry/registry_fixture.h"

namespace apilb {
namespace {

using namespace std::chrono_literals;

class RebalancerTest : public RegistryTest {
 protected:
  using Loads = std::vector<uint32_t>;

  void StartWith(const Loads& loads, Duration automatic = 60s) {
    options_.auto_rebalance = automatic;
    Start({kA, kB, kC});
    for (size_t i = 0; i < kAll.size(); ++i) {
      Probe(kAll[i], {Found::kReady});
      Open(kAll[i], loads[i]);
    }
    CloseDue();
  }
  Loads loads() {
    return {BackendAt(kA).connections(), BackendAt(kB).connections(), BackendAt(kC).connections()};
  }
  size_t closed() { return closed_[CloseReason::kRebalanced]; }

  // By least connections, within the limit. Returns false if there is no room.
  bool Connect() {
    const BackendSet set = registry_->Set();
    std::vector<Member> members = set.members;
    std::erase_if(members,
                  [&set](const Member& member) { return member.rank > 1 || set.IsFull(member); });
    if (members.empty()) return false;
    std::ranges::min(members, {}, [](const Member& member) {
      return std::pair(member.attributes.priority,
                       1.0 * member.backend->connections() / member.attributes.weight);
    }).backend->Hold();
    return true;
  }
  // Calls `come_back` for each client that is closed meanwhile.
  void Live(Duration span, const std::function<void()>& come_back) {
    for (const Time end = now_ + span; now_ < end;) {
      now_ += 5s;
      const size_t before = closed();
      CloseDue();
      for (size_t i = before; i < closed(); ++i) come_back();
    }
  }
  void Live(Duration span) {
    Live(span, [this] { Connect(); });
  }
  void Crash(const char* address) {
    Probe(address, {Found::kRefused});
    for (; BackendAt(address).connections() > 0; Connect()) BackendAt(address).Release();
  }
  void ReloadWithSuspicion(size_t index, bool suspect) {
    const Loads before = loads();
    RegistrySnapshot snapshot = registry_->Snapshot();
    snapshot.backends[index].findings.certificate = {.fingerprint = 1,
                                                     .expiry = suspect ? 1 : INT64_MAX};
    registry_.emplace(
        options_, 1,
        Locality{[](const Address&) { return false; }, [](const Address&) { return false; }}, log_,
        snapshot, now_);
    for (size_t i = 0; i < kAll.size(); ++i) Open(kAll[i], before[i]);
  }

  static constexpr std::array<const char*, 3> kAll = {kA, kB, kC};
};

TEST_F(RebalancerTest, OffItNeverWakes) {
  StartWith({90, 0, 0}, 0s);
  EXPECT_EQ(CloseDue(), kNever);
}

TEST_F(RebalancerTest, EvensOutOnceAfterTheWait) {
  StartWith({90, 0, 0});
  Live(55s);
  EXPECT_EQ(closed(), 0U);
  Live(1h);
  EXPECT_EQ(loads(), Loads({30, 30, 30}));
  EXPECT_EQ(closed(), 60U);
}

TEST_F(RebalancerTest, LeavesSmallDifferencesAlone) {
  for (const Loads& start : {Loads{5, 0, 0}, Loads{115, 100, 85}}) {
    StartWith(start);
    Live(10min);
    EXPECT_EQ(closed(), 0U);
  }
}

TEST_F(RebalancerTest, BurstsOfBriefConnectionsAreNoReason) {
  StartWith({20, 20, 20});
  for (int burst = 0; burst < 30; ++burst) {
    Open(kAll[burst % 3], 100);
    Live(20s);
    for (int i = 0; i < 100; ++i) BackendAt(kAll[burst % 3]).Release();
  }
  EXPECT_EQ(closed(), 0U);
}

TEST_F(RebalancerTest, WaitsForSlowStart) {
  options_.slow_start = 10min;
  StartWith({45, 45, 0});
  Crash(kC);
  Probe(kC, {Found::kReady});
  Live(9min);
  EXPECT_EQ(closed(), 0U);
  Live(3min);
  EXPECT_EQ(loads(), Loads({30, 30, 30}));
}

TEST_F(RebalancerTest, GivesUpOnClientsThatStayAwayOrReturnToTheSameBackend) {
  for (const int returning : {0, 1}) {
    closed_.clear();
    StartWith({90, 0, 0});
    Live(1h, [&] { Open(kA, returning); });
    EXPECT_EQ(closed(), 60U);
    EXPECT_TRUE(registry_->rebalancer().futile());
  }
}

TEST_F(RebalancerTest, WaitOutgrowsAFlappingBackend) {
  StartWith({30, 30, 30});
  for (int flap = 0; flap < 40; ++flap) {
    Crash(kC);
    Probe(kC, {Found::kReady});
    Live(5min);
  }
  EXPECT_EQ(closed(), 3 * 30U);  // After 1, 2 and 4 minutes.

  Live(4h);
  Crash(kC);
  Probe(kC, {Found::kReady});
  Live(130s);
  EXPECT_EQ(loads(), Loads({30, 30, 30})) << "a long calm brings back the first wait";
}

TEST_F(RebalancerTest, PausesWhileAnyBackendIsSuspect) {
  StartWith({90, 0, 0});
  ReloadWithSuspicion(2, true);
  Live(10min);
  EXPECT_EQ(closed(), 0U);
  ReloadWithSuspicion(2, false);
  Live(90s);
  const size_t so_far = closed();
  EXPECT_GT(so_far, 0U);
  ReloadWithSuspicion(2, true);
  Live(10min);
  EXPECT_EQ(closed(), so_far);
}

TEST_F(RebalancerTest, ANewCertificateDoesNotStopARound) {
  StartWith({90, 0, 0});
  ASSERT_TRUE(registry_->Rebalance(10s, now_).ok());
  Live(2s);
  Probe(kB, {.kind = Found::kCertificate, .certificate = {.fingerprint = 1, .expiry = 1}});
  Live(10s);
  EXPECT_EQ(closed(), 60U);
}

TEST_F(RebalancerTest, ReloadsDoNotRestartTheWait) {
  StartWith({90, 0, 0});
  for (int reload = 0; reload < 8; ++reload) {
    Live(20s);
    ReloadWithSuspicion(0, false);
  }
  EXPECT_EQ(loads(), Loads({30, 30, 30}));
}

TEST_F(RebalancerTest, FailsBackToTheLocalBackendOnlyOnceItIsReady) {
  options_.prefer_local = true;
  StartWith({1, 0, 0});
  Probe(kC, {Found::kUnready});
  Live(10min);
  EXPECT_EQ(closed(), 0U);
  Probe(kC, {Found::kReady});
  Live(3min);
  EXPECT_EQ(loads(), Loads({0, 0, 1}));
}

TEST_F(RebalancerTest, FailBackMovesOnlyAsManyAsFit) {
  options_.prefer_local = true;
  options_.backend_max_connections = 10;
  StartWith({5, 5, 7}, 0s);
  EXPECT_EQ(registry_->Rebalance(0s, now_).value(), 0U);
  EXPECT_EQ(registry_->Rebalance(0s, now_, RebalanceScope::kFailBack).value(), 3U);
}

TEST_F(RebalancerTest, AnyStartSettlesWithoutClosingAClientTwice) {
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    closed_.clear();
    const uint32_t most = seed % 3 == 0 ? 8 : 200;
    options_.backend_max_connections = random() % 2 * (1 + random() % most);
    Loads start(3);
    for (uint32_t& load : start) load = random() % 3 == 0 ? 0 : random() % most;
    StartWith(start, 10s);
    for (const char* address : kAll) {
      const BackendOrder order{address, 1 + random() % 5, random() % 4 / 3,
                               random() % 3 / 2 * (random() % most)};
      ASSERT_TRUE(Give({OrderKind::kAdd}, {order}).ok());
    }
    const uint32_t returning = seed % 2 == 0 ? 100 : random() % 100;
    const auto come_back = [&] {
      if (random() % 100 < returning) {
        EXPECT_TRUE(Connect()) << "closed with no room for it";
      }
    };
    Live(5min, come_back);
    const size_t settled = closed();
    Live(10min, come_back);
    EXPECT_EQ(closed(), settled);
    EXPECT_LE(closed(), start[0] + start[1] + start[2]);
    EXPECT_FALSE(returning == 100 && registry_->rebalancer().futile());
  }
}

}  // namespace
}  // namespace apilb
