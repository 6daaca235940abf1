#include "healthcheck/probe/health.h"

#include <gtest/gtest.h>

#include <map>

#include "tests/healthcheck/probe/probed_backend.h"

namespace apilb {
namespace {

struct HealthTest : testing::Test, ProbedBackend {
  using enum HealthState;
};

TEST_F(HealthTest, StatesHaveTheirNamesAndRanks) {
  const std::map<std::string_view, int> ranks = {
      {"ready", 1},       {"unknown", 2},   {"unauthorized", 2},
      {"unready", 3},     {"stopping", 4},  {"refused", 4},
      {"unreachable", 4}, {"untrusted", 5}, {"unresolved", kNoRank}};
  for (const auto& [name, rank] : ranks) {
    const HealthState state = HealthStateNamed(name).value_or(kReady);
    EXPECT_EQ(Name(state), name);
    EXPECT_EQ(Rank(state), rank) << name;
  }
  EXPECT_EQ(HealthStateNamed("up"), std::nullopt);
}

TEST_F(HealthTest, NewBackendIsReadyOnItsFirstPassWithoutSlowStart) {
  EXPECT_EQ(health.state(), kUnknown);
  EXPECT_EQ(Hear(Kind::kReady), kReady);
  EXPECT_EQ(health.reason(), "");
  EXPECT_EQ(health.recovered_at(), kLongAgo);
}

TEST_F(HealthTest, NewBackendIsUnreadyOnItsFirstFailure) { EXPECT_EQ(HearNoEtcd(), kUnready); }

TEST_F(HealthTest, FallCountsFailuresInARow) {
  options.fall = 3;
  for (const Kind kind :
       {Kind::kReady, Kind::kUnready, Kind::kLate, Kind::kReady, Kind::kUnready, Kind::kLate}) {
    EXPECT_EQ(Hear(kind), kReady);
  }
  EXPECT_EQ(Hear(Kind::kUnready), kUnready);
  EXPECT_EQ(health.since(), now);
}

TEST_F(HealthTest, RiseCountsPassesInARowAndBeginsSlowStart) {
  options.rise = 3;
  for (const Kind kind :
       {Kind::kRefused, Kind::kReady, Kind::kReady, Kind::kRefused, Kind::kReady, Kind::kReady}) {
    EXPECT_EQ(Hear(kind), kRefused);
  }
  EXPECT_EQ(Hear(Kind::kReady), kReady);
  const Time recovered = now;
  Hear(Kind::kReady);
  EXPECT_EQ(health.recovered_at(), recovered);
  EXPECT_EQ(health.since(), recovered);
}

TEST_F(HealthTest, OtherStatesTakeEffectAtOnce) {
  options.rise = 1;
  options.fall = 100;
  const std::map<Kind, HealthState> states = {{Kind::kUnauthorized, kUnauthorized},
                                              {Kind::kStopping, kStopping},
                                              {Kind::kRefused, kRefused},
                                              {Kind::kUnreachable, kUnreachable}};
  for (const auto& [kind, state] : states) {
    ASSERT_EQ(Hear(Kind::kReady), kReady);
    EXPECT_EQ(Hear(kind), state);
    EXPECT_EQ(health.reason(), "as the test says");
  }
}

TEST_F(HealthTest, ForbiddenMeansStartingOnceAnyBackendHasLetAProbeIn) {
  EXPECT_EQ(Hear(Kind::kForbidden), kUnauthorized);
  ever_admitted = true;
  Hear(Kind::kForbidden);
  EXPECT_EQ(Hear(Kind::kForbidden), kUnready);
  EXPECT_EQ(Hear(Kind::kUnauthorized), kUnauthorized);
}

TEST_F(HealthTest, ComingBackAsUnauthorizedBeginsSlowStart) {
  Hear(Kind::kUnauthorized);
  EXPECT_EQ(health.recovered_at(), kLongAgo);
  Hear(Kind::kRefused);
  Hear(Kind::kUnauthorized);
  EXPECT_EQ(health.recovered_at(), now);
}

TEST_F(HealthTest, LatenessDoesNotHideWhatTheLastAnswerSaid) {
  HearNoEtcd();
  EXPECT_EQ(Hear(Kind::kLate), kUnready);
  EXPECT_EQ(health.reason(), "failed checks: etcd");
  Hear(Kind::kStopping);
  EXPECT_EQ(Hear(Kind::kLate), kStopping);
}

TEST_F(HealthTest, WithoutChecksAFailureFromBeforeAReloadEndsAtOnce) {
  Hear(Kind::kRefused);
  options.mode = CheckMode::kNone;
  EXPECT_EQ(Hear(Kind::kReady), kReady);
}

TEST_F(HealthTest, SnapshotKeepsAHalfDoneRise) {
  Hear(Kind::kRefused);
  Hear(Kind::kReady);
  health = Health(health.snapshot());
  EXPECT_EQ(health.state(), kRefused);
  EXPECT_EQ(Hear(Kind::kReady), kReady);
}

}  // namespace
}  // namespace apilb
