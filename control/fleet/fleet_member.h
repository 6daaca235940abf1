#pragma once

#include <memory>
#include <optional>
#include <string>

#include "control/base/warnings.h"
#include "control/fleet/fleet_orders.h"
#include "control/fleet/fleet_reporter.h"
#include "control/registry/registry.h"

namespace apilb {

// Makes a Registry obey the orders of --fleet, and reports what it has done. What must outlast a
// reload is the Registry's. One thread at a time may call it.
class FleetMember {
 public:
  // `options` must be valid. They, `client` and `log` must outlive it.
  FleetMember(const Options& options, KubeClient& client, Log& log);

  void Obey(Registry& registry, Time now);
  // The workers must have the registry's set by now. Returns when to call again at the latest.
  Time Report(const Registry& registry, Time now);
  // See FleetReporter::Leave.
  void Leave() { reporter_.Leave(); }

  const FleetReporter& reporter() const { return reporter_; }
  FleetStatus Status() const;
  void AddWarnings(Warnings& warnings) const;

 private:
  void Take(const OrderSheet& sheet, Registry& registry, Time now);
  std::string fault() const;

  const Options& options_;
  const FleetName fleet_;
  KubeClient& client_;
  Log& log_;
  const std::shared_ptr<Mirror<OrderSheet>> sheets_;
  FleetReporter reporter_;
  std::string version_;  // Of the sheet in force.
  std::string malformed_;
  std::optional<FleetRebalance> rebalance_;  // In that sheet.
};

}  // namespace apilb
