#include "healthcheck/probe/fresh_check.h"

#include <gtest/gtest.h>

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "healthcheck/standing/standing.h"
#include "tests/healthcheck/probe/simulated_probes.h"

namespace apilb {
namespace {

using namespace std::chrono_literals;

class FreshCheckTest : public testing::Test, protected SimulatedProbes {
 protected:
  FreshCheckTest() { Pass(20s); }

  bool Blames(const char* words) const { return fresh_failure().find(words) != std::string::npos; }
};

TEST_F(FreshCheckTest, ComesEveryFewIntervalsWithJitter) {
  Pass(10min);
  const std::vector<Time>& times = backend_.large_requests;
  std::set<Duration> gaps;
  for (size_t i = 1; i < times.size(); ++i) gaps.insert(times[i] - times[i - 1]);
  ASSERT_GT(gaps.size(), 50U);
  EXPECT_GE(*gaps.begin(), 8s);
  EXPECT_LE(*gaps.rbegin(), 9500ms + ProbePolicy::kTick);
}

TEST_F(FreshCheckTest, FailingClientsBringOneAnIntervalAndKeepTheOldConnection) {
  backend_.large_requests.clear();
  backend_.connects = 0;
  for (int i = 0; i < 100; ++i) {
    policy_->RequestFreshCheck(now_);
    Pass(100ms);
  }
  EXPECT_NEAR(backend_.connects, 10, 1);
  EXPECT_EQ(backend_.connects, std::ssize(backend_.large_requests));
}

TEST_F(FreshCheckTest, LargePacketsThatAreDroppedAreFoundUnaskedAndSoonerWhenAClientStalls) {
  for (int round = 0; round < 100; ++round) {
    backend_.drops_large_packets = true;
    const bool client_stalls = round % 2 == 0;
    if (client_stalls) policy_->RequestFreshCheck(now_);
    const std::vector<Verdict> verdicts = Pass(client_stalls ? 4500ms : 12800ms);
    ASSERT_TRUE(Blames("MTU")) << round;
    ASSERT_EQ(Count(verdicts, Kind::kReady), std::ssize(verdicts));
    backend_.drops_large_packets = false;
    Pass(11s);
    ASSERT_EQ(fresh_failure(), "");
    Pass(Findings::kRelapseWithin + round * 130ms);
  }
}

TEST_F(FreshCheckTest, AFailureAndItsRepairAreSeenAcrossReloads) {
  backend_.drops_large_packets = true;
  PassWithReloads(12s, 4s);
  EXPECT_TRUE(Blames("MTU"));
  EXPECT_EQ(known().state, HealthState::kReady);
  backend_.drops_large_packets = false;
  PassWithReloads(12s, 2s);
  EXPECT_EQ(fresh_failure(), "");
}

TEST_F(FreshCheckTest, AReloadToAModeWithoutThemForgetsWhatTheyFound) {
  backend_.drops_large_packets = true;
  Pass(20s);
  ASSERT_NE(fresh_failure(), "");
  options_.mode = CheckMode::kTcp;
  PassWithReloads(9s, 1s);
  EXPECT_EQ(fresh_failure(), "");
  EXPECT_EQ(findings_.certificate.expiry, 0);
}

TEST_F(FreshCheckTest, AlertsAndUnansweredHandshakesLeaveTheHealthAlone) {
  backend_.connect_failure = Outcome::Kind::kHandshakeFailed;
  Pass(13s);
  EXPECT_TRUE(Blames("new ones fail"));
  backend_.connect_failure.reset();
  backend_.handshake_time = 1h;
  Pass(5s);
  EXPECT_TRUE(Blames("no TLS handshake"));
  EXPECT_EQ(known().state, HealthState::kReady);
  EXPECT_LT(known().since, Time(1s));
}

TEST_F(FreshCheckTest, AClosedPortDoesNotFlap) {
  backend_.connect_failure = Outcome::Kind::kRefused;
  Pass(10s);
  EXPECT_EQ(health_.state(), HealthState::kRefused);
  EXPECT_EQ(Count(Pass(1min), Kind::kReady), 0);
  backend_.connect_failure.reset();
  Pass(3s);
  EXPECT_EQ(health_.state(), HealthState::kReady);
}

TEST_F(FreshCheckTest, ABadCertificateDoesNotFlapAndHidesNoOtherFault) {
  credentials_ = std::make_shared<Credentials>(Credentials{.ca = "ca"});
  Pass(2s);
  backend_.fails_verification = true;
  Pass(10s);
  const Time since = health_.since();
  PassWithReloads(1min, 20s);
  EXPECT_EQ(health_.state(), HealthState::kUntrusted);
  EXPECT_EQ(health_.since(), since);
  EXPECT_EQ(FitnessOf(health_, options_), Fitness::kUnverified);

  backend_.status = 500;
  Pass(3s);
  EXPECT_EQ(health_.rank(), Rank(HealthState::kUntrusted));
  health_.OverlookDistrust(true);
  EXPECT_EQ(health_.rank(), Rank(HealthState::kUnready));

  backend_.status = 200;
  backend_.fails_verification = false;
  Pass(3s);
  EXPECT_EQ(health_.state(), HealthState::kReady);
}

TEST_F(FreshCheckTest, DroppedSynsAreUnreachableAndNotSilence) {
  backend_.drops_syns = true;
  Pass(13s);
  EXPECT_EQ(known().state, HealthState::kUnreachable);
  EXPECT_EQ(Count(Pass(1h), Kind::kReady), 0);
  EXPECT_EQ(longest_silence_, 0s);
  backend_.drops_syns = false;
  Pass(3s);
  EXPECT_EQ(known().state, HealthState::kReady);
}

TEST_F(FreshCheckTest, StallsAndSlowAnswersAreNotItsBusiness) {
  for (int round = 0; round < 100; ++round) {
    backend_.frozen = true;
    Pass(round * 100ms);
    backend_.frozen = false;
    Pass(300ms);
    ASSERT_EQ(fresh_failure(), "") << round;
    Pass(10s);
  }
  backend_.answer_time = 4s;
  Pass(1min);
  EXPECT_EQ(fresh_failure(), "");
}

TEST_F(FreshCheckTest, AFailureCountsWithoutWaitingForALongInterval) {
  options_.interval = 1h;
  Pass(2h);
  backend_.drops_syns = true;
  policy_->RequestFreshCheck(now_);
  Pass(3s);
  EXPECT_EQ(known().state, HealthState::kUnreachable);
}

TEST_F(FreshCheckTest, SeesANewCertificate) {
  EXPECT_EQ(findings_.certificate.expiry, 1000);
  backend_.certificate_expiry = 2000;
  Pass(10s);
  EXPECT_EQ(findings_.certificate.expiry, 2000);
  backend_.frozen = true;
  PassWithReloads(10s, 1s);
  EXPECT_EQ(findings_.certificate.expiry, 2000);
}

TEST_F(FreshCheckTest, AsksForTheNamesThatClientsSend) {
  context_.server_names = {"api.example"};
  Pass(10s);
  EXPECT_EQ(findings_.by_name.at("api.example").expiry, 1000);
  EXPECT_EQ(backend_.open_channels, 1);
  context_.server_names.clear();
  Pass(10s);
  EXPECT_TRUE(findings_.by_name.empty());
}

TEST_F(FreshCheckTest, AHandshakeThatLeavesNoTimeForTheRequestIsSlowAndNotBroken) {
  backend_.handshake_time = 1900ms;
  backend_.drops_large_packets = true;
  Pass(20s);
  EXPECT_EQ(findings_.checks.delay, options_.connect_timeout);
}

}  // namespace
}  // namespace apilb
