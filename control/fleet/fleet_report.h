// The Lease in which an instance tells what it has done, which docs/fleet.md describes.
#pragma once

#include <chrono>
#include <map>
#include <string>

#include "control/config/fleet_name.h"
#include "control/kubernetes/list_watch.h"

namespace apilb {

inline constexpr std::chrono::seconds kLeaseDuration = std::chrono::minutes(15);
// A label with the Unix time at which a Lease lapses, so that one request deletes all that have.
inline constexpr const char* kExpiryLabel = "apilb/expires";

// The states of a drain, and of a rebalance.
inline constexpr const char* kStillDraining = "draining";
inline constexpr const char* kDrainedOut = "drained";
inline constexpr const char* kDrainSuspended = "suspended";
inline constexpr const char* kBackendAbsent = "absent";
inline constexpr const char* kDrainUnresolved = "unresolved";
inline constexpr const char* kRebalanceClosing = "closing";
inline constexpr const char* kRebalanceDone = "done";
inline constexpr const char* kRebalanceRefused = "refused";

struct FleetReport {
  std::string version;                        // Of the OrderSheet in force. Empty before the first.
  std::map<std::string, std::string> drains;  // By backend, as the order names it.
  std::string rebalance;                      // Empty if none is ordered.
  std::string fault;                          // What keeps it from obeying.

  friend bool operator==(const FleetReport&, const FleetReport&) = default;
};

struct InstanceLease {
  std::string instance;
  WallTime renewed;
  FleetReport report;
};

std::string LeasesPath(const FleetName& fleet);
// `more` tells apart instances of one name.
std::string LeaseName(const FleetName& fleet, const std::string& instance, const std::string& more);
// One that names no instance, and lapses like the others.
nlohmann::json BareLease(const std::string& name, WallTime now);
nlohmann::json WriteLease(const FleetName& fleet, const std::string& name,
                          const InstanceLease& lease);
// What it cannot read is left empty.
InstanceLease ReadLease(const nlohmann::json& lease);
KubeQuery LeasesQuery(const FleetName& fleet);

}  // namespace apilb
