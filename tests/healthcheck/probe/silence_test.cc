#include <gtest/gtest.h>

#include "tests/healthcheck/probe/simulated_probes.h"

namespace apilb {
namespace {

using namespace std::chrono_literals;

// The parameter is the time between reloads, in milliseconds.
class SilenceTest : public testing::TestWithParam<int>, protected SimulatedProbes {
 protected:
  SilenceTest() { Pass(20500ms); }

  void PassReloading(Duration span) { PassWithReloads(span, GetParam() * 1ms); }
};

INSTANTIATE_TEST_SUITE_P(Reloads, SilenceTest, testing::Values(300, 500, 1000, 3000, 60'000));

TEST_P(SilenceTest, AFrozenBackendIsEvictedInTimeAndNoSooner) {
  backend_.frozen = true;
  PassReloading(3900ms);
  EXPECT_FALSE(ever_evictable());
  PassReloading(400ms);
  EXPECT_TRUE(ever_evictable());
  EXPECT_EQ(known().state, HealthState::kUnreachable);
}

TEST_P(SilenceTest, StallsDoNotAddUp) {
  for (int round = 0; round < 20; ++round) {
    backend_.frozen = true;
    PassReloading(2s);
    backend_.frozen = false;
    PassReloading(1s);
  }
  EXPECT_LE(longest_silence_, 2s);
}

TEST_P(SilenceTest, ALateBackendIsNotEvicted) {
  backend_.answer_time = 1h;
  PassReloading(5min);
  EXPECT_EQ(longest_silence_, 0s);
}

TEST_P(SilenceTest, ABackendWithSlowHandshakesIsNotEvicted) {
  for (const Duration handshake_time : {700ms, 1500ms, 3000ms}) {
    backend_.handshake_time = handshake_time;
    Pass(10s);
    PassReloading(2min);
    EXPECT_FALSE(ever_evictable());
  }
}

TEST_P(SilenceTest, DroppedSynsEvictNobodyWhenTheKeptConnectionIsLost) {
  backend_.drops_syns = true;
  Pass(10s);
  PassReloading(5min);
  EXPECT_FALSE(ever_evictable());
  EXPECT_EQ(known().state, HealthState::kUnreachable);

  // Now its kernel accepts, and its process does not answer.
  backend_.drops_syns = false;
  backend_.frozen = true;
  PassReloading(8s);
  EXPECT_TRUE(ever_evictable());
}

TEST_P(SilenceTest, NorDoTheyIfTheFirstReloadComesBeforeAFreshCheckWasDue) {
  backend_.drops_syns = true;
  PassReloading(5min);
  EXPECT_FALSE(ever_evictable());
}

TEST_P(SilenceTest, HandshakesThatBeginToHangAtAReloadEvictNobody) {
  for (const double crowding : {1, 100}) {
    context_.crowding = crowding;
    backend_.handshake_time = 1h;
    PassReloading(1min);
    EXPECT_EQ(known().state, HealthState::kUnreachable);
    backend_.drops_syns = true;  // Its listen queue has filled up.
    PassReloading(1min);
    EXPECT_FALSE(ever_evictable());

    backend_.handshake_time = 5ms;
    backend_.drops_syns = false;
    Reload();
    Pass(20s);
    EXPECT_EQ(known().state, HealthState::kReady);
  }
  backend_.frozen = true;
  PassReloading(4500ms);
  EXPECT_TRUE(ever_evictable());
}

TEST_P(SilenceTest, NorDoTheyWhenTheCredentialsChange) {
  backend_.handshake_time = 1h;
  credentials_ = std::make_shared<Credentials>(Credentials{.token = "renewed"});
  Pass(1s);
  PassReloading(1min);
  EXPECT_FALSE(ever_evictable());
}

TEST_P(SilenceTest, ABackendWhoseHandshakesHungIsEvictedIfItFreezesAtAReload) {
  backend_.handshake_time = 1h;
  Pass(20s);
  backend_.frozen = true;
  PassReloading(4500ms);
  EXPECT_TRUE(ever_evictable());
}

TEST_P(SilenceTest, AHostThatVanishesAtAReloadIsEvicted) {
  for (const double crowding : {1, 100}) {
    context_.crowding = crowding;
    backend_.drops_syns = backend_.frozen = true;
    PassReloading(4500ms);
    EXPECT_TRUE(ever_evictable());
    backend_.drops_syns = backend_.frozen = false;
    Pass(20s);
    longest_silence_ = {};
  }
}

TEST_P(SilenceTest, SilenceOnTheKeptConnectionCountsThoughSynsAreDropped) {
  backend_.drops_syns = true;
  Pass(10s);
  backend_.frozen = true;
  Pass(2s);
  PassReloading(3s);
  EXPECT_TRUE(ever_evictable());
}

}  // namespace
}  // namespace apilb
