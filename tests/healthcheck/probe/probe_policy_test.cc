#include "healthcheck/probe/probe_policy.h"

#include <gtest/gtest.h>

#include <memory>
#include <vector>

#include "tests/healthcheck/probe/simulated_probes.h"

namespace apilb {
namespace {

using namespace std::chrono_literals;

class ProbePolicyTest : public testing::Test, protected SimulatedProbes {};

TEST_F(ProbePolicyTest, AHealthyBackendGetsOneProbeAnIntervalOnAKeptConnection) {
  const std::vector<Verdict> verdicts = Pass(1h - 1ms);
  EXPECT_EQ(verdicts.size(), 3600U);
  EXPECT_EQ(Count(verdicts, Kind::kReady), 3600);
  EXPECT_EQ(backend_.connects, 1 + std::ssize(backend_.large_requests));
}

TEST_F(ProbePolicyTest, AFrozenBackendIsUnreachableAndItsSilenceIsReportedInTimeToEvict) {
  Pass(900ms);
  backend_.frozen = true;
  EXPECT_TRUE(Pass(3s).empty());
  std::vector<Verdict> verdicts = Pass(200ms);
  ASSERT_EQ(Count(verdicts, Kind::kUnreachable), 1);
  EXPECT_LT(verdicts.back().silence, options_.evict_after);
  verdicts = Pass(1s);
  ASSERT_FALSE(verdicts.empty());
  EXPECT_GE(verdicts.back().silence, options_.evict_after);
  EXPECT_LT(verdicts.back().silence, options_.evict_after + ProbePolicy::kTick);
}

TEST_F(ProbePolicyTest, ADayOfSilenceHoldsFewConnectionsAndRecoveryIsSeenAtOnce) {
  backend_.frozen = true;
  for (int hour = 0; hour < 24; ++hour) {
    const std::vector<Verdict> verdicts = Pass(1h);
    ASSERT_EQ(Count(verdicts, Kind::kUnreachable), std::ssize(verdicts));
    ASSERT_LE(backend_.open_channels, 9);
  }
  backend_.frozen = false;
  EXPECT_GE(Count(Pass(1200ms), Kind::kReady), 1);
  EXPECT_LE(backend_.open_channels, 2);  // A fresh check may be under way.
}

TEST_F(ProbePolicyTest, InACrowdHandshakesComeEachSecondOnlyWhileAnEvictionIsInQuestion) {
  context_.crowding = 10;
  const auto connects_in = [this](Duration span) {
    const int before = backend_.connects;
    Pass(span);
    return backend_.connects - before;
  };
  Pass(900ms);
  backend_.frozen = true;
  EXPECT_GE(connects_in(4200ms), 3);
  EXPECT_TRUE(ever_evictable());
  EXPECT_LE(connects_in(60s), 22);
  EXPECT_LE(backend_.open_channels, 2);

  context_.answered_since = kNever;
  EXPECT_LE(connects_in(60s), 22);
  context_.answered_since = now_;
  EXPECT_GE(connects_in(2s), 2);
  backend_.frozen = false;
  EXPECT_GE(Count(Pass(1200ms), Kind::kReady), 1);
}

TEST_F(ProbePolicyTest, ABackendThatClosesEveryConnectionCostsFewExtraProbes) {
  options_.interval = 30s;
  for (const Duration idle_timeout : {0s, 2s, 20s}) {
    backend_.idle_timeout = 1h;
    Pass(2min);
    backend_.idle_timeout = idle_timeout;
    const int before = backend_.requests;
    // A close would wake the policy, so it must not wait for the time that it asks for.
    for (int second = 0; second < 3600; ++second) Pass(1s);
    EXPECT_GT(backend_.requests - before, 120);
    EXPECT_LE(backend_.requests - before, 120 + 3);
  }
}

TEST_F(ProbePolicyTest, SlowAnswersAreNeverSilence) {
  backend_.answer_time = 1h;
  const std::vector<Verdict> verdicts = Pass(10min);
  EXPECT_GT(verdicts.size(), 300U);
  EXPECT_EQ(Count(verdicts, Kind::kLate), std::ssize(verdicts));
}

TEST_F(ProbePolicyTest, HandshakesThatOutlastTheirTimeoutStillKeepEvictionAway) {
  backend_.handshake_time = 3s;
  const std::vector<Verdict> verdicts = Pass(10min);
  EXPECT_GT(Count(verdicts, Kind::kUnreachable), 0);
  for (const Verdict& verdict : verdicts) ASSERT_LT(verdict.silence, options_.evict_after);
}

TEST_F(ProbePolicyTest, OneByteEndsTheSilence) {
  backend_.frozen = true;
  EXPECT_GE(Pass(10s).back().silence, 9s);
  backend_.trickles = true;
  EXPECT_EQ(Pass(0s).front().kind, Kind::kSignOfLife);
  EXPECT_LT(Pass(2s).back().silence, 3s);
}

TEST_F(ProbePolicyTest, OwnTroubleIsOneWarningAndNoVerdict) {
  backend_.connect_failure = Outcome::Kind::kOwnTrouble;
  EXPECT_TRUE(Pass(1h).empty());
  EXPECT_EQ(warnings_, 1);
}

TEST_F(ProbePolicyTest, RejectedCredentialsAreOneWarningAndTheProbeGoesOnWithoutThem) {
  credentials_ = std::make_shared<Credentials>(Credentials{.token = "lapsed"});
  backend_.status_with_credentials = 401;
  EXPECT_EQ(Count(Pass(1min - 1ms), Kind::kReady), 60);
  EXPECT_EQ(warnings_, 1);
}

}  // namespace
}  // namespace apilb
