#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace apilb {

struct WeightedLoad {
  uint32_t connections = 0;
  uint32_t weight = 1;
};

// How many connections each backend may keep, so that each is within one of its share by weight
// once the others have come back, and as few as possible are closed.
std::vector<uint32_t> ConnectionsToKeep(std::span<const WeightedLoad> loads);

}  // namespace apilb
