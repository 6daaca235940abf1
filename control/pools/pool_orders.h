// The API as a source of pools: the orders of operators and of embedding programs.
//
// Each function checks what it can at once, and queues the rest in the pool's OrderQueue. `done`
// is called exactly once, either before the function returns or from a later Pools::Advance.
// control/server.h lists the errors.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "control/pools/pools.h"

namespace apilb {

// An order to make a pool, or to change one that an order made. Whatever it leaves out stays as is.
struct PoolOrder {
  std::string name;
  Settings settings;
  std::optional<std::vector<BackendOrder>> backends;  // If given, they replace the pool's.
  // Applies the order even if it leaves clients no usable backend, or only worse ones, and does not
  // wait for probes of the new backends. All other checks still apply.
  bool force = false;
};

// Starts the pools that orders made before a restart or a reload, and takes them out of `previous`.
absl::Status RestoreOrderedPools(Pools& pools, PoolSnapshots& previous, Time now);

// Adds, removes, drains or replaces backends of the pool `name`, whatever its source.
void OrderBackends(Pools& pools, const std::string& name, Order order,
                   const std::vector<BackendOrder>& targets, OrderQueue::Done done, Time now);
// Makes or changes a pool. It is refused for a pool of another source.
void OrderPool(Pools& pools, PoolOrder order, OrderQueue::Done done, Time now);
// Removes a pool that an order made. It is refused for a pool of another source.
void OrderPoolRemoval(Pools& pools, const std::string& name, OrderQueue::Done done, Time now);

}  // namespace apilb
