#include "control/backends/rebalance.h"

#include <algorithm>

namespace apilb {

std::vector<uint32_t> ConnectionsToKeep(std::span<const WeightedLoad> loads) {
  uint64_t connections = 0;
  uint64_t weights = 0;
  for (const WeightedLoad& load : loads) {
    connections += load.connections;
    weights += load.weight;
  }
  uint64_t left_over = connections;
  for (const WeightedLoad& load : loads) left_over -= connections * load.weight / weights;

  // What rounding down leaves over goes to backends where it saves a close.
  std::vector<uint32_t> keep;
  for (const WeightedLoad& load : loads) {
    uint64_t share = connections * load.weight / weights;
    if (left_over > 0 && load.connections > share && connections * load.weight % weights != 0) {
      ++share;
      --left_over;
    }
    keep.push_back(std::min<uint64_t>(share, load.connections));
  }
  return keep;
}

}  // namespace apilb
