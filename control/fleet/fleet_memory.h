#pragma once

#include <string>
#include <vector>

namespace apilb {

// What an instance must still know of its fleet after a reload. The drains are not here, since the
// pool saves those in the state file.
struct FleetMemory {
  // The fleet whose orders the instance has read, as NAMESPACE/NAME. Empty if there is none.
  std::string fleet;
  // The times of the latest rebalance orders that it has seen, so that it obeys none twice.
  std::vector<std::string> rebalances;
  // The path of the Lease that stands for the instance, which it may not have written yet.
  std::string lease;
  // The paths of its earlier Leases, which are still to be deleted.
  std::vector<std::string> former_leases;

  friend bool operator==(const FleetMemory&, const FleetMemory&) = default;
};

}  // namespace apilb
