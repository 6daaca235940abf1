#include "control/registry/rebalance.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace apilb {
namespace {

// By trying every outcome in which each of three backends is less than one from its share.
uint32_t FewestCloses(const std::array<WeightedLoad, 3>& loads) {
  const uint32_t total = loads[0].connections + loads[1].connections + loads[2].connections;
  const double weights = loads[0].weight + loads[1].weight + loads[2].weight;
  uint32_t fewest = total;
  for (uint32_t a = 0; a <= total; ++a) {
    for (uint32_t b = 0; a + b <= total; ++b) {
      const std::array<uint32_t, 3> outcome = {a, b, total - a - b};
      uint32_t closes = 0;
      for (size_t i = 0; i < 3; ++i) {
        const bool even = std::abs(outcome[i] - total * loads[i].weight / weights) < 1;
        closes += even ? loads[i].connections - std::min(outcome[i], loads[i].connections) : total;
      }
      fewest = std::min(fewest, closes);
    }
  }
  return fewest;
}

TEST(ConnectionsToKeep, ClosesTheFewestThatEvenOutTheLoad) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::array<WeightedLoad, 3> loads;
    for (WeightedLoad& load : loads) {
      load = {static_cast<uint32_t>(random() % 15), static_cast<uint32_t>(1 + random() % 4)};
    }
    const std::vector<uint32_t> keep = ConnectionsToKeep(loads);
    uint32_t closes = 0;
    for (size_t i = 0; i < 3; ++i) closes += loads[i].connections - keep[i];
    ASSERT_EQ(closes, FewestCloses(loads)) << "round " << round;
  }
}

TEST(ConnectionsToKeep, TakesNoBackendsAndHugeLoads) {
  EXPECT_TRUE(ConnectionsToKeep({}).empty());
  const std::array<WeightedLoad, 2> loads = {{{4'000'000'000, 1000}, {0, 1000}}};
  EXPECT_EQ(ConnectionsToKeep(loads), (std::vector<uint32_t>{2'000'000'000, 0}));
}

}  // namespace
}  // namespace apilb
