#pragma once

#include <string>

#include "control/base/warnings.h"
#include "control/kubernetes/kube_client.h"
#include "control/registry/registry.h"
#include "dataplane/base/clock.h"

namespace apilb {

// A source of orders for one pool, which it reads from the cluster behind that pool. The pool lends
// it a KubeClient and calls it from Advance. A Supervisor must outlive its pool.
class Supervisor {
 public:
  virtual ~Supervisor() = default;

  // The name of the flag that turns the supervisor on, without the dashes. The status and the log
  // attribute its drains to this name. Empty if it gives no orders, and only needs the client.
  virtual std::string name() const = 0;
  // Lends the supervisor a client for the pool's apiservers. Null takes the client back.
  virtual void SetClient(KubeClient* client) = 0;
  // Passes new orders to the registry, through OnExternalDrains and Rebalance.
  virtual void GiveOrders(Registry& registry, Time now) = 0;
  // Called once the workers have the registry's present backends. Returns when to call again at the
  // latest.
  virtual Time Report(const Registry& registry, Time now) = 0;
  virtual void AddWarnings(const Registry& registry, Warnings& warnings) const = 0;
};

}  // namespace apilb
