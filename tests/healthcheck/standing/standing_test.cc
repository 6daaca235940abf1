// Whether a backend whose probes time out can still be expected to serve clients.
#include "healthcheck/standing/standing.h"

#include <gtest/gtest.h>

#include <chrono>

#include "tests/healthcheck/probe/simulated_probes.h"

namespace apilb {
namespace {

using namespace std::chrono_literals;

class FitnessTest : public testing::Test, protected SimulatedProbes {
 protected:
  FitnessTest() { Pass(3s); }

  bool serves() const { return FitnessOf(health_, options_) != Fitness::kUnusable; }

  // Returns `limit` if it serves all that time.
  Duration ServesFor(Duration limit) {
    Duration passed{};
    for (; passed < limit && serves(); passed += ProbePolicy::kTick) Pass(ProbePolicy::kTick);
    return passed;
  }
};

TEST_F(FitnessTest, BackendThatAnswersWithinTheTimeoutAlwaysServes) {
  for (const Duration delay : {1500ms, 2500ms, 4000ms, 6500ms, 8500ms}) {
    backend_.handshake_time = backend_.answer_time = delay;
    EXPECT_EQ(ServesFor(1min), 1min) << delay.count();
    Reload();
    EXPECT_EQ(ServesFor(1min), 1min) << delay.count();
  }
}

TEST_F(FitnessTest, FrozenBackendServesOnlyUntilTheTimeout) {
  backend_.frozen = true;
  EXPECT_LE(ServesFor(1min), options_.interval + options_.timeout + 200ms);
  for (int second = 0; second < 600; ++second) {
    if (second % 7 == 0) Reload();
    Pass(1s);
    ASSERT_FALSE(serves()) << second;
  }
}

TEST_F(FitnessTest, VanishedHostServesOnlyUntilItIsUnreachable) {
  backend_.frozen = backend_.drops_syns = true;
  EXPECT_LE(ServesFor(1min), 4200ms);
}

TEST_F(FitnessTest, BackendThatFailsItsHandshakesDoesNotServe) {
  backend_.connect_failure = Outcome::Kind::kHandshakeFailed;
  Reload();
  EXPECT_LE(ServesFor(1min), 200ms);
}

}  // namespace
}  // namespace apilb
