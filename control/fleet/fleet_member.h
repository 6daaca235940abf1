#pragma once

#include <memory>
#include <optional>
#include <string>

#include "control/base/warnings.h"
#include "control/fleet/fleet_memory.h"
#include "control/fleet/fleet_orders.h"
#include "control/fleet/fleet_reporter.h"
#include "control/registry/registry.h"

namespace apilb {

// Watches the fleet's ConfigMap, passes its orders to a Registry, and reports the progress in this
// instance's Lease. The Fleet owns it, and makes a new one for each client. Only one thread at a
// time may call it.
class FleetMember {
 public:
  // `options` must be valid. All four arguments must outlive the member.
  FleetMember(const Options& options, FleetMemory& memory, KubeClient& client, Log& log);

  // Passes on the orders, if the ConfigMap has changed. A malformed ConfigMap changes nothing.
  void Obey(Registry& registry, Time now);
  // Updates the Lease. The workers must already have the registry's present backends, or the report
  // could call a backend drained that still gets clients. Returns when to call again at the latest.
  Time Report(const Registry& registry, Time now);

  const FleetReporter& reporter() const { return reporter_; }
  FleetStatus Status() const;
  void AddWarnings(Warnings& warnings) const;

 private:
  void Take(const OrderSheet& sheet, Registry& registry, Time now);
  std::string fault() const;

  const Options& options_;
  FleetMemory& memory_;
  const FleetName fleet_;
  KubeClient& client_;
  Log& log_;
  const std::shared_ptr<Mirror<OrderSheet>> sheets_;
  FleetReporter reporter_;
  std::string version_;    // The version of the OrderSheet in force.
  std::string malformed_;  // What is wrong with the latest ConfigMap. Empty if nothing is.
  std::optional<FleetRebalance> rebalance_;  // The rebalance that the OrderSheet in force orders.
};

}  // namespace apilb
