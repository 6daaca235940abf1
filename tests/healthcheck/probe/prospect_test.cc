// Whether a backend whose probes time out can still be expected to serve clients.
#include <gtest/gtest.h>

#include <chrono>

#include "tests/healthcheck/probe/simulated_probes.h"

namespace apilb {
namespace {

using namespace std::chrono_literals;

class ProspectTest : public testing::Test, protected SimulatedProbes {
 protected:
  ProspectTest() { Pass(3s); }

  bool serves() const { return health_.prospect(options_) != Health::Prospect::kNone; }

  // Returns `limit` if it serves all that time.
  Duration ServesFor(Duration limit) {
    Duration passed{};
    for (; passed < limit && serves(); passed += ProbePolicy::kTick) Pass(ProbePolicy::kTick);
    return passed;
  }
};

TEST_F(ProspectTest, BackendThatAnswersWithinTheTimeoutAlwaysServes) {
  for (const Duration delay : {1500ms, 2500ms, 4000ms, 6500ms, 8500ms}) {
    backend_.handshake_time = backend_.answer_time = delay;
    EXPECT_EQ(ServesFor(1min), 1min) << delay.count();
    Reload();
    EXPECT_EQ(ServesFor(1min), 1min) << delay.count();
  }
}

TEST_F(ProspectTest, FrozenBackendServesOnlyUntilTheTimeout) {
  backend_.frozen = true;
  EXPECT_LE(ServesFor(1min), options_.interval + options_.timeout + 200ms);
  for (int second = 0; second < 600; ++second) {
    if (second % 7 == 0) Reload();
    Pass(1s);
    ASSERT_FALSE(serves()) << second;
  }
}

TEST_F(ProspectTest, VanishedHostServesOnlyUntilItIsUnreachable) {
  backend_.frozen = backend_.drops_syns = true;
  EXPECT_LE(ServesFor(1min), 4200ms);
}

TEST_F(ProspectTest, BackendThatFailsItsHandshakesDoesNotServe) {
  backend_.connect_failure = Outcome::Kind::kHandshakeFailed;
  Reload();
  EXPECT_LE(ServesFor(1min), 200ms);
}

}  // namespace
}  // namespace apilb
