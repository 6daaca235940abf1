// The arithmetic of a rebalance.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "dataplane/base/address.h"

namespace apilb {

// Whether a rebalance also empties the backends of a worse priority.
enum class RebalanceScope : bool { kBestPriority, kFailBack };

struct WeightedLoad {
  uint32_t connections = 0;
  uint32_t weight = 1;
  uint32_t limit = 0;  // Of its share. Zero is none.
};

// How many connections each backend may keep, so that each is within one of its share by weight
// once the others have come back, and as few as possible are closed. `arriving` more come from
// elsewhere.
std::vector<uint32_t> ConnectionsToKeep(std::span<const WeightedLoad> loads, uint64_t arriving = 0);

// One backend's part in a rebalance.
struct Portion {
  Address address;
  WeightedLoad load;
  bool takes_clients = true;  // If not, it is of a worse priority and to be emptied.
  uint32_t keep = 0;
  double share = 0;  // What it should have afterwards.

  uint32_t closing() const { return load.connections - keep; }
};

// Fills in `keep` and `share`. It closes nothing for which the limits leave no room elsewhere.
void Apportion(std::span<Portion> portions);

}  // namespace apilb
