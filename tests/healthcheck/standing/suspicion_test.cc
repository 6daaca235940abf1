#include "healthcheck/standing/suspicion.h"

#include <gtest/gtest.h>

#include <vector>

namespace apilb {
namespace {

using namespace std::chrono_literals;

// The rules one by one. tests/simulation/suspicion_test.cc runs them with the real workers.
class SuspicionTest : public testing::Test {
 protected:
  static constexpr ClientSet kOne = 1, kAnother = 2;

  SuspicionTest() {
    for (Suspicion& each : backends_) cases_.push_back({&each, true, 0, Served(kOne)});
  }

  static Evidence Served(ClientSet clients, Duration took = 5ms) {
    return {.fates = {{2}}, .served = clients, .answers = 2, .answer_time = 2 * took, .kept = 2};
  }
  static Evidence Aborted(ClientSet clients, Evidence besides = {}) {
    besides.fates[Fate::kAborted] = 2;
    besides.let_down = clients;
    return besides;
  }

  // Each round has the same evidence. Returns such as "010" for who is suspect then.
  std::string Pass(Duration span) {
    for (const Time end = now_ + span; now_ < end; now_ += Suspicion::kTick) {
      Suspicion::Judge(cases_, Suspicion::kTick, now_);
    }
    std::string suspects;
    for (const Suspicion& each : backends_) suspects += each.suspect() ? '1' : '0';
    return suspects;
  }
  void SlowDown(std::initializer_list<size_t> backends) {
    for (const size_t each : backends) {
      cases_[each].fresh_failure = "no handshake";
      cases_[each].fresh_slow = true;
    }
  }
  void Recover(std::initializer_list<size_t> backends) {
    for (const size_t each : backends) {
      cases_[each].fresh_failure.clear();
      cases_[each].fresh_slow = false;
    }
  }
  Duration TimeUntilTrial() {
    const Time start = now_;
    cases_[0].evidence = {};
    for (cases_[0].wants_trial = false; !cases_[0].wants_trial && now_ < start + 1h;) Pass(1ms);
    return now_ - start;
  }

  Time now_{1h};
  std::array<Suspicion, 3> backends_;
  std::vector<Suspicion::Case> cases_;
};

TEST_F(SuspicionTest, OneClientIsEvidenceOnlyIfItIsServedElsewhereAndNoOtherIsServedHere) {
  cases_[0].evidence = Aborted(kAnother);
  EXPECT_EQ(Pass(1min), "000");
  cases_[0].evidence = Served(kOne);
  Pass(1min);
  cases_[0].evidence = Aborted(kOne, Served(kAnother));
  EXPECT_EQ(Pass(1min), "000");
  // The other client's successes excuse nothing for good.
  cases_[0].evidence = Aborted(kOne);
  EXPECT_EQ(Pass(25s), "100");
}

TEST_F(SuspicionTest, SuccessesOfAnotherClientCountAlsoFromBeforeTheFailuresBegan) {
  cases_[0].evidence = Served(kAnother);
  Pass(1s);
  cases_[0].evidence = Served(kOne);
  Pass(1s);
  cases_[0].evidence = Aborted(kOne);
  EXPECT_EQ(Pass(18s), "000");
  EXPECT_EQ(Pass(2s), "100");
}

TEST_F(SuspicionTest, FailuresEverywhereConvictNobody) {
  for (Suspicion::Case& each : cases_) each.evidence = Aborted(kOne | kAnother, Served(kOne));
  EXPECT_EQ(Pass(1h), "000");
}

TEST_F(SuspicionTest, AtMostHalfAreSuspectAlsoWhenOthersLeave) {
  cases_[0].evidence = cases_[1].evidence = Aborted(kOne);
  EXPECT_EQ(Pass(1min), "100");
  cases_[2].in_service = false;
  EXPECT_EQ(Pass(1s), "100");
  cases_[1].in_service = false;
  EXPECT_EQ(Pass(1s), "000");
}

TEST_F(SuspicionTest, SlownessCountsWithinAPriorityAndAbove100Milliseconds) {
  cases_[0].evidence = Served(kOne, 90ms);
  EXPECT_EQ(Pass(1min), "000");
  cases_[0].evidence = Served(kOne, 700ms);
  cases_[0].priority = 1;
  EXPECT_EQ(Pass(1min), "000");
  cases_[0].priority = 0;
  EXPECT_EQ(Pass(1s), "100");
}

TEST_F(SuspicionTest, AnOverloadThatBeginsEverywhereConvictsNobody) {
  Pass(1min);
  for (Suspicion::Case& each : cases_) each.evidence = Served(kOne, 1500ms);
  for (int round = 0; round < 100; ++round) ASSERT_EQ(Pass(1ms), "000");
}

TEST_F(SuspicionTest, LossCountsOnlyFarAboveThePeers) {
  for (Suspicion::Case& each : cases_) each.evidence.lossy = 1;
  EXPECT_EQ(Pass(1min), "000");
  cases_[1].evidence.lossy = cases_[2].evidence.lossy = 0;
  EXPECT_EQ(Pass(30s), "100");
}

TEST_F(SuspicionTest, LossIsClearedOnlyByConnectionsThatLastedLongEnoughToShowIt) {
  cases_[0].evidence.lossy = 2;
  ASSERT_EQ(Pass(2s), "100");
  cases_[0].evidence.lossy = cases_[0].evidence.kept = 0;
  EXPECT_EQ(Pass(10s), "100");
  cases_[0].evidence.kept = 2;
  EXPECT_EQ(Pass(1s), "000");
}

TEST_F(SuspicionTest, OneThatFailsClientsTakesThePlaceOfOneThatIsSlow) {
  for (const bool two_backends : {false, true}) {
    backends_ = {};
    cases_[2].in_service = !two_backends;
    cases_[0].evidence = Served(kOne, 700ms);
    cases_[1].evidence = Served(kOne);
    ASSERT_EQ(Pass(10s), "100");
    cases_[1].evidence = Aborted(kOne);
    EXPECT_EQ(Pass(2s), "010");
    EXPECT_EQ(Pass(1min), "010");
  }
}

TEST_F(SuspicionTest, ScannersDoNotConvictAPrimaryWhoseBackupsHaveHadFewClients) {
  cases_[1].priority = cases_[2].priority = 1;
  cases_[2].evidence = {};
  cases_[0].evidence = Aborted(kOne, Served(kOne));
  for (int spill = 0; spill < 5; ++spill) {
    cases_[1].evidence = {};
    Pass(20s);
    cases_[1].evidence = {.fates = {{1, spill > 0}}, .served = kOne};
    ASSERT_EQ(Pass(1ms), "000");
  }
  // A real fault is still found, once clients that spill over are served.
  cases_[0].evidence = Aborted(kOne);
  cases_[1].evidence = Served(kOne);
  EXPECT_EQ(Pass(5s), "100");
}

TEST_F(SuspicionTest, TrialsComeLessOftenAfterEachRelapse) {
  std::vector<Duration> gaps;
  for (int relapse = 0; relapse < 3; ++relapse) {
    cases_[0].evidence = Aborted(kOne);
    ASSERT_EQ(Pass(1s), "100");
    gaps.push_back(TimeUntilTrial());
    cases_[0].evidence = Served(kOne);
    ASSERT_EQ(Pass(500ms), "000");
  }
  EXPECT_EQ(gaps, (std::vector<Duration>{3250ms, 6250ms, 12500ms}));
}

TEST_F(SuspicionTest, WithoutClientsItLapses) {
  cases_[0].evidence = Aborted(kOne);
  ASSERT_EQ(Pass(1s), "100");
  for (Suspicion::Case& each : cases_) each.evidence = {};
  EXPECT_EQ(Pass(2min), "100");
  EXPECT_EQ(Pass(15s), "000");
}

TEST_F(SuspicionTest, WhatProbesCanSeeRisksNoClient) {
  cases_[0].fresh_failure = "large packets are lost";
  EXPECT_EQ(TimeUntilTrial(), 1h);
  EXPECT_EQ(backends_[0].reason(), "large packets are lost");
  cases_[0].fresh_failure.clear();
  EXPECT_EQ(Pass(1ms), "000");
}

TEST_F(SuspicionTest, FreshChecksThatFailEverywhereConvictNobody) {
  cases_[0].fresh_failure = "no handshake";
  EXPECT_EQ(Pass(1s), "100");
  cases_[1].fresh_failure = cases_[2].fresh_failure = "no handshake";
  EXPECT_EQ(Pass(1min), "000");
  cases_[0].fresh_failure.clear();
  EXPECT_EQ(Pass(1s), "010");
  // One that takes no clients is no better place for them.
  cases_[0].in_service = false;
  EXPECT_EQ(Pass(1s), "000");
}

TEST_F(SuspicionTest, ABrokenBackendStaysSuspectWhenTheLoadSlowsItsPeer) {
  cases_[2].in_service = false;
  cases_[1].fresh_failure = "large packets are lost";
  ASSERT_EQ(Pass(1s), "010");
  SlowDown({0});
  cases_[0].evidence = Served(kOne, 2500ms);
  for (int round = 0; round < 100; ++round) ASSERT_EQ(Pass(1ms), "010");
}

TEST_F(SuspicionTest, AnOverloadThatProbesFindOnOneFirstMakesNoSuspect) {
  cases_[0].peers_checked_by = now_ + 2s;
  SlowDown({0});
  for (int round = 0; round < 6; ++round) ASSERT_EQ(Pass(1ms), "000");
  SlowDown({1, 2});
  for (int round = 0; round < 100; ++round) ASSERT_EQ(Pass(1ms), "000");
}

TEST_F(SuspicionTest, OnlySlownessWaitsForThePeersChecks) {
  cases_[0].peers_checked_by = cases_[1].peers_checked_by = now_ + 2s;
  SlowDown({0});
  EXPECT_TRUE(Suspicion::Judge(cases_, Suspicion::kTick, now_)) << "nothing else would wake it";
  EXPECT_EQ(Pass(2250ms), "100");
  Recover({0});
  cases_[1].peers_checked_by = now_ + 2s;
  cases_[1].fresh_failure = "an alert";
  EXPECT_EQ(Pass(1ms), "010");
}

TEST_F(SuspicionTest, ABadCertificateStaysSuspectThroughAnOverload) {
  cases_[0].evidence = Aborted(kOne);
  ASSERT_EQ(Pass(1s), "100");
  cases_[0].evidence = {};
  SlowDown({0});
  EXPECT_EQ(Pass(5s), "100");
  SlowDown({1, 2});
  EXPECT_EQ(Pass(5s), "100");
  Recover({0, 1, 2});
  EXPECT_EQ(Pass(5s), "100");
}

TEST_F(SuspicionTest, ABadCertificateStaysSuspectAfterAReloadHoweverItsReasonIsWorded) {
  backends_[0] = Suspicion({.reason = "any words", .by_clients = true, .failed_at = now_});
  cases_[0].evidence = {};
  SlowDown({0});
  EXPECT_EQ(Pass(5s), "100");
  Recover({0});
  EXPECT_EQ(Pass(5s), "100");
}

TEST_F(SuspicionTest, ProbesTakeOverTheSuspicionOfABackendThatIgnoresClientHellos) {
  cases_[0].evidence = {.let_down = kOne};
  cases_[0].evidence.fates[Fate::kIgnored] = 2;
  ASSERT_EQ(Pass(1s), "100");
  cases_[0].evidence = {};
  SlowDown({0});
  EXPECT_EQ(Pass(5s), "100");
  Recover({0});
  EXPECT_EQ(Pass(1ms), "000");
}

TEST_F(SuspicionTest, ABackupCountsAsBetterOnlyIfClientsWouldReachIt) {
  cases_[2].priority = 1;
  SlowDown({0, 1});
  EXPECT_EQ(Pass(1min), "000");
  cases_[1].priority = 1;
  Recover({1});
  EXPECT_EQ(Pass(1s), "100");
}

TEST_F(SuspicionTest, BrokenPrimariesMakeWayForOneBackup) {
  for (Suspicion::Case& each : cases_) each.fresh_failure = "an alert";
  Suspicion backup;
  cases_.push_back({&backup, true, 1});
  EXPECT_EQ(Pass(1s), "110");
  EXPECT_FALSE(backup.suspect());
}

TEST_F(SuspicionTest, ABrokenBackendTakesThePlaceOfOneThatProbesFindSlow) {
  SlowDown({1});
  ASSERT_EQ(Pass(1s), "010");
  cases_[0].fresh_failure = "large packets are lost";
  for (int round = 0; round < 100; ++round) ASSERT_EQ(Pass(1ms), "100");
}

TEST_F(SuspicionTest, ABadCertificateTakesThePlaceOfOneThatProbesFindSlow) {
  SlowDown({1});
  ASSERT_EQ(Pass(1s), "010");
  cases_[0].evidence = Aborted(kOne);
  ASSERT_EQ(Pass(2s), "100");
  for (int round = 0; round < 100; ++round) ASSERT_EQ(Pass(1ms), "100");
}

TEST_F(SuspicionTest, TwoWhoseHandshakesHangDoNotTakeTurns) {
  SlowDown({0, 1});
  cases_[0].evidence = cases_[1].evidence = Aborted(kOne);
  for (int round = 0; round < 100; ++round) ASSERT_EQ(Pass(1ms), "100");
}

TEST_F(SuspicionTest, APeerThatFailsItsClientsIsNoBetterPlace) {
  Suspicion fourth;
  cases_.push_back({&fourth, true, 0, Aborted(kOne)});
  Pass(1s);
  ASSERT_TRUE(fourth.suspect());
  SlowDown({0, 1, 2});
  EXPECT_EQ(Pass(1min), "000");
}

}  // namespace
}  // namespace apilb
