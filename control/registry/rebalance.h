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
  uint32_t limit = 0;  // The most connections that the backend may have. Zero is no limit.
};

// Returns how many connections each backend may keep. Once the closed clients have reconnected,
// each backend is within one connection of its share by weight, and as few as possible have been
// closed. `arriving` is the number of further clients that come from backends outside `loads`.
std::vector<uint32_t> ConnectionsToKeep(std::span<const WeightedLoad> loads, uint64_t arriving = 0);

// One backend's part in a rebalance.
struct Portion {
  Address address;
  WeightedLoad load;
  bool takes_clients = true;  // False for a backend of a worse priority, which is to be emptied.
  uint32_t keep = 0;
  double share = 0;  // How many connections the backend should have after the rebalance.

  uint32_t closing() const { return load.connections - keep; }
};

// Fills in `keep` and `share`. A connection is kept if the limits leave no room for it on another
// backend.
void Apportion(std::span<Portion> portions);

}  // namespace apilb
