// Backends that pass their probes and fail their clients. Each flaw runs with several seeds.
#include <gtest/gtest.h>

#include "tests/simulation/tls_world.h"

namespace apilb {
namespace {

using namespace std::chrono_literals;

#ifdef __OPTIMIZE__
constexpr uint64_t kSeedsForEachFlaw = 12;
#else
constexpr uint64_t kSeedsForEachFlaw = 1;
#endif

// Returns whether a backend other than the first was suspect at any time.
bool SuspectsTheHealthy(TlsWorld& world, int seconds, int scanners) {
  bool wrong = false;
  for (int second = 0; second < seconds; ++second) {
    world.Run(1s, scanners);
    wrong |=
        world.suspect(1) || world.suspect(2) || (world.flaw == Flaw::kNone && world.suspect(0));
  }
  return wrong;
}

class FlawTest : public testing::TestWithParam<Flaw> {};

INSTANTIATE_TEST_SUITE_P(Each, FlawTest,
                         testing::Values(Flaw::kBadCertificate, Flaw::kAlerts, Flaw::kIgnoresSome,
                                         Flaw::kLosesLarge, Flaw::kSlow, Flaw::kResets));

TEST_P(FlawTest, ItIsHiddenOrSoonAvoidedAndNoHealthyBackendStaysSuspect) {
  const bool hidden = GetParam() != Flaw::kBadCertificate;
  // These serve most of their clients, and so pass some of their trials.
  const bool partial = GetParam() == Flaw::kIgnoresSome || GetParam() == Flaw::kLosesLarge;
  for (uint64_t seed = 1; seed <= kSeedsForEachFlaw; ++seed) {
    SCOPED_TRACE(seed);
    TlsWorld world(seed);
    ASSERT_FALSE(SuspectsTheHealthy(world, 3, 0));

    world.flaw = GetParam();
    const TlsWorld::Outcome& onset = world.Run(5s);
    EXPECT_TRUE(world.suspect(0) || partial);
    if (world.dice().Percent(50)) world.Reload();
    const TlsWorld::Outcome& later = world.Run(20s);
    EXPECT_FALSE(world.suspect(1) || world.suspect(2));
    EXPECT_LE(onset.share(), partial ? 0.45 : 0.34);
    EXPECT_LT(later.share(), partial ? 0.34 : 0.05);

    world.flaw = Flaw::kNone;
    world.Run(partial ? 50s : 15s);
    EXPECT_FALSE(SuspectsTheHealthy(world, 1, 0));
    EXPECT_GT(world.Run(5s).share(), 0.15);
    EXPECT_EQ(onset.failed + later.failed, hidden ? 0 : onset.sent_to_first + later.sent_to_first);
  }
}

TEST(ScannerTest, TheyMakeNoBackendSuspectAndHideNoneThatIsBad) {
  for (uint64_t seed = 1; seed <= kSeedsForEachFlaw; ++seed) {
    SCOPED_TRACE(seed);
    TlsWorld world(seed);
    for (int wave = 0; wave < 6; ++wave) {
      ASSERT_FALSE(SuspectsTheHealthy(world, 2, world.dice().OneOf({0, 3, 20, 150})));
    }
    world.flaw = Flaw::kBadCertificate;
    EXPECT_FALSE(SuspectsTheHealthy(world, 15, 20));
    EXPECT_TRUE(world.suspect(0));
    world.flaw = Flaw::kNone;
    world.Run(30s, 40);
    EXPECT_FALSE(world.suspect(0));
  }
}

}  // namespace
}  // namespace apilb
