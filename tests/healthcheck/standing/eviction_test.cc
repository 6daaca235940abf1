#include "healthcheck/standing/eviction.h"

#include <gtest/gtest.h>

#include "tests/healthcheck/probe/probed_backend.h"

namespace apilb {
namespace {

struct EvictionTest : testing::Test, ProbedBackend {
  using enum Eviction::Action;
  using Seconds = std::chrono::seconds;

  EvictionTest() {
    Hear(Kind::kReady);
    Decide();
    now += std::chrono::minutes(1);
  }

  Eviction::Action Decide() {
    if (others_are_probed) others.answered_at = others.passed_at = now;
    return eviction.Decide(health, last_heard, others, options, now);
  }
  bool Doubts() const { return Eviction::DoubtsAlternatives(health, others, options); }

  Eviction::Action SilentFor(int seconds) {
    Hear({.kind = Kind::kUnreachable, .silence = Seconds(seconds)});
    return Decide();
  }

  // Without etcd, three of four verdicts only say that the answer is late.
  Eviction::Action WithoutEtcdFor(int seconds) {
    for (int i = 0; i < seconds; ++i) {
      i % 4 == 0 ? HearNoEtcd() : Hear(Kind::kLate);
      Decide();
    }
    return Decide();
  }

  Eviction eviction;
  Time last_heard = kLongAgo;
  Alternatives others{.ready = true};
  bool others_are_probed = true;
};

TEST_F(EvictionTest, EvictsOnceTheSilenceHasLasted) {
  EXPECT_EQ(SilentFor(3), kKeep);
  EXPECT_EQ(SilentFor(4), kEvict);
}

TEST_F(EvictionTest, TimeInWhichNobodyProbedIsNoSilence) {
  SilentFor(3);
  now += std::chrono::hours(1);
  EXPECT_EQ(Decide(), kKeep);
}

TEST_F(EvictionTest, AByteToAClientStartsTheWaitAgain) {
  ASSERT_EQ(SilentFor(4), kEvict);
  last_heard = now;
  EXPECT_EQ(Decide(), kKeep);
  EXPECT_EQ(SilentFor(5), kKeep);
  now = last_heard + Seconds(4);
  EXPECT_EQ(Decide(), kEvict);
}

TEST_F(EvictionTest, AByteToAProbeEndsIt) {
  for (const Kind kind : {Kind::kSignOfLife, Kind::kReady}) {
    ASSERT_EQ(SilentFor(4), kEvict);
    ASSERT_EQ(Hear(kind), HealthState::kUnreachable);
    EXPECT_EQ(Decide(), kKeep);
  }
}

TEST_F(EvictionTest, NeedsSomewhereToGo) {
  others = {};
  EXPECT_EQ(SilentFor(100), kKeep);
  others.unauthorized = true;
  EXPECT_EQ(SilentFor(101), kKeep) << "it may be heard again in a moment too";
  EXPECT_EQ(SilentFor(102), kKeep);
  EXPECT_EQ(SilentFor(103), kEvict);
}

TEST_F(EvictionTest, AnAlternativeMustHaveAnsweredSinceTheSilenceBegan) {
  others_are_probed = false;
  Hear({.kind = Kind::kNote, .memory = {.silence = Seconds(1)}});
  EXPECT_FALSE(Doubts()) << "it may be merely late";
  Hear({.kind = Kind::kNote, .memory = {.silence = Seconds(2)}});
  EXPECT_TRUE(Doubts());
  for (int second = 3; second < 20; ++second) ASSERT_EQ(SilentFor(second), kKeep);
  others.answered_at = now;
  EXPECT_FALSE(Doubts());
  EXPECT_EQ(Decide(), kKeep) << "the network may only just have come back";
  EXPECT_EQ(SilentFor(20), kKeep);
  EXPECT_EQ(SilentFor(21), kEvict);
}

TEST_F(EvictionTest, AnAnswerFromTheMomentThatTheSilenceBeganProvesNothing) {
  others_are_probed = false;
  others.answered_at = now + std::chrono::milliseconds(20);
  for (int second = 1; second < 20; ++second) ASSERT_EQ(SilentFor(second), kKeep);
}

TEST_F(EvictionTest, NorDoesAProbeThatTheAlternativeLeftUnanswered) {
  others_are_probed = false;
  Health other(now);
  other.OnProbe({.kind = Kind::kReady}, options, true, now - Seconds(20));
  SilentFor(2);
  other.OnProbe({.kind = Kind::kLate}, options, true, now);
  ASSERT_TRUE(other.in_service());
  others.Add(other);
  others.Add(Health(other.snapshot()));  // As after a reload.
  for (int second = 3; second < 20; ++second) ASSERT_EQ(SilentFor(second), kKeep);
}

TEST_F(EvictionTest, NobodyIsMovedToABackendThatWasLastSeenReadyLongAgo) {
  others_are_probed = false;
  EXPECT_EQ(WithoutEtcdFor(100), kKeep);
  others.passed_at = now;
  EXPECT_EQ(Decide(), kMoveOff);
}

TEST_F(EvictionTest, NoOtherStateLosesAConnection) {
  for (const Kind kind : {Kind::kReady, Kind::kUnauthorized, Kind::kUnready, Kind::kLate,
                          Kind::kStopping, Kind::kRefused}) {
    for (int second = 0; second < 3600; ++second) {
      Hear(kind);
      ASSERT_EQ(Decide(), kKeep) << Name(health.state());
    }
  }
}

TEST_F(EvictionTest, ZeroIsNever) {
  options.evict_after = options.evict_unready_after = {};
  EXPECT_EQ(SilentFor(1000), kKeep);
  EXPECT_EQ(WithoutEtcdFor(1000), kKeep);
}

TEST_F(EvictionTest, MovesOffABackendThatAloneLostEtcdUntilItsFirstPass) {
  EXPECT_EQ(WithoutEtcdFor(31), kKeep);  // The first second goes to --check-fall.
  EXPECT_EQ(WithoutEtcdFor(1), kMoveOff);
  eviction = Eviction(eviction.snapshot());
  EXPECT_EQ(WithoutEtcdFor(60), kMoveOff);
  ASSERT_EQ(Hear(Kind::kReady), HealthState::kUnready);
  EXPECT_EQ(Decide(), kKeep);
}

TEST_F(EvictionTest, RecoveringFromAnEtcdOutageAMomentApartMovesNobody) {
  others = {};
  EXPECT_EQ(WithoutEtcdFor(600), kKeep);
  others.ready = true;
  EXPECT_EQ(WithoutEtcdFor(20), kKeep);
}

TEST_F(EvictionTest, TheOtherBackendMustStayReady) {
  WithoutEtcdFor(25);
  others = {.unauthorized = true};
  WithoutEtcdFor(1);
  others = {.ready = true};
  EXPECT_EQ(WithoutEtcdFor(25), kKeep);
}

TEST_F(EvictionTest, APauseOfApilbMovesNobodyBeforeTheNextVerdict) {
  WithoutEtcdFor(5);
  now += std::chrono::hours(1);
  EXPECT_EQ(Decide(), kKeep);
}

TEST_F(EvictionTest, AGracefulShutdownIsLeftAloneEvenWithoutEtcd) {
  ASSERT_EQ(WithoutEtcdFor(40), kMoveOff);
  Hear(JudgeAnswer(500, "[-]etcd failed\n[-]shutdown failed"));
  EXPECT_EQ(Decide(), kKeep);
}

}  // namespace
}  // namespace apilb
