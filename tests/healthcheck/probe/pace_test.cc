// A long interval holds only for a backend that is well, and that nobody waits for.
#include "healthcheck/probe/pace.h"

#include <gtest/gtest.h>

#include "tests/healthcheck/probe/simulated_probes.h"

namespace apilb {
namespace {

using namespace std::chrono_literals;

class PaceTest : public testing::Test, protected SimulatedProbes {
 protected:
  PaceTest() {
    options_.interval = 30s;
    Pass(31s);
  }

  // `nudge` is called ten times a second.
  template <typename Nudge>
  int ProbesIn(Duration span, Nudge nudge) {
    const int before = backend_.requests;
    for (const Time end = now_ + span; now_ < end; Pass(100ms)) nudge();
    return backend_.requests - before;
  }
  int ProbesIn(Duration span) {
    return ProbesIn(span, [] {});
  }
  Duration TimeUntil(HealthState state) {
    const Time start = now_;
    while (known().state != state && now_ < start + 1h) Pass(100ms);
    return now_ - start;
  }
};

TEST_F(PaceTest, OneThatIsWellOrRefusesAnonymousProbesGetsOneAnInterval) {
  EXPECT_EQ(ProbesIn(1h), 120);
  backend_.status = 401;
  EXPECT_EQ(ProbesIn(1h), 120);
}

TEST_F(PaceTest, AClientThatWaitsBringsTheProofOfSilenceInTimeToEvict) {
  backend_.frozen = true;
  Pass(10s);
  EXPECT_FALSE(ever_evictable());
  policy_->RequestProbe();
  Pass(options_.evict_after + ProbePolicy::kTick);
  EXPECT_TRUE(ever_evictable());
}

TEST_F(PaceTest, AFalseAlarmCostsOneProbeOnTheKeptConnection) {
  const int connects = backend_.connects;
  policy_->RequestProbe();
  EXPECT_EQ(ProbesIn(20s), 1);
  EXPECT_EQ(backend_.connects, connects);
}

TEST_F(PaceTest, AFalseAlarmPutsOffTheNextByASecondAtMost) {
  policy_->RequestFreshCheck(now_);
  policy_->RequestProbe();
  Pass(200ms);
  backend_.frozen = true;
  policy_->RequestProbe();
  Pass(800ms + options_.evict_after + ProbePolicy::kTick);
  EXPECT_TRUE(ever_evictable());
}

TEST_F(PaceTest, EndlessAlarmsBringOneProbeASecond) {
  EXPECT_NEAR(ProbesIn(1min, [this] { policy_->RequestProbe(); }), 60, 2);
}

TEST_F(PaceTest, FailingClientsBringAProbeAndAFreshCheckEveryFiveSeconds) {
  backend_.large_requests.clear();
  EXPECT_NEAR(ProbesIn(1min, [this] { policy_->RequestFreshCheck(now_); }), 12 + 2, 1);
  EXPECT_NEAR(backend_.large_requests.size(), 12, 1);
}

TEST_F(PaceTest, OneThatIsDownGetsAProbeEveryFiveSecondsAndIsSoonBack) {
  for (int round = 0; round < 50; ++round) {
    backend_.connect_failure = Outcome::Kind::kRefused;
    policy_->RequestFreshCheck(now_);
    ASSERT_LE(TimeUntil(HealthState::kRefused), 5s);
    ASSERT_NEAR(ProbesIn(1min), 12, 1);
    Pass(round * 100ms);
    backend_.connect_failure.reset();
    ASSERT_LE(TimeUntil(HealthState::kReady), 6200ms);
    ASSERT_LE(ProbesIn(1min), 2);
  }
}

TEST_F(PaceTest, AFirstFailureIsSoonConfirmed) {
  backend_.status = 500;
  EXPECT_LE(TimeUntil(HealthState::kUnready), 35s);
}

TEST_F(PaceTest, A403IsTroubleOnlyIfProbesHaveBeenLetIn) {
  backend_.status = 403;
  Pass(1min);
  EXPECT_EQ(ProbesIn(1min), 12);
  health_ = Health(now_);
  Reload();
  Pass(1s);
  EXPECT_EQ(ProbesIn(1min), 2);
}

TEST_F(PaceTest, AFaultOfNewConnectionsIsConfirmedAndClearedAtThePaceOfTrouble) {
  backend_.drops_large_packets = true;
  policy_->RequestFreshCheck(now_);
  Pass(13s);
  EXPECT_NE(fresh_failure(), "");
  backend_.drops_large_packets = false;
  Pass(46s);
  EXPECT_EQ(fresh_failure(), "");
}

TEST_F(PaceTest, AnIntervalOfASecondIsNeverShortened) {
  options_.interval = 1s;
  Pass(2s);
  EXPECT_EQ(ProbesIn(1min, [this] { policy_->RequestProbe(); }), 60);
}

}  // namespace
}  // namespace apilb
