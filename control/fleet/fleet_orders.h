// The ConfigMap of a fleet, which docs/fleet.md describes.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "control/config/fleet_name.h"
#include "control/kubernetes/list_watch.h"
#include "control/specs.h"

namespace apilb {

// The backends to drain, each with its deadline if it has one.
using FleetDrains = std::map<BackendSpec, std::optional<Duration>>;

struct FleetRebalance {
  WallTime at;  // When it was given. It tells one from the next.
  Duration over = std::chrono::minutes(1);
  bool fail_back = false;

  friend bool operator==(const FleetRebalance&, const FleetRebalance&) = default;
};

struct FleetOrders {
  FleetDrains drains;
  std::optional<FleetRebalance> rebalance;
};

// A ConfigMap as it was read.
struct OrderSheet {
  static constexpr const char* kAbsent = "none";

  std::string version = kAbsent;  // Its resourceVersion.
  std::map<std::string, std::string> data;
  bool has_binary_data = false;
};

inline constexpr const char* kRebalanceKey = "rebalance";
// Of a backend without a port.
inline constexpr uint16_t kFleetBackendPort = 6443;

OrderSheet ReadOrderSheet(const nlohmann::json& config_map);
// Fails if any key is malformed, and names it.
absl::StatusOr<FleetOrders> ParseFleetOrders(const OrderSheet& sheet);
// The backend that this entry of a sheet drains, if it is a drain and its first word says so.
std::optional<BackendSpec> DrainedBy(const std::string& key, const std::string& value);

// An entry's key and value.
std::pair<std::string, std::string> DrainEntry(const BackendSpec& backend,
                                               std::optional<Duration> deadline);
std::string RebalanceEntry(const FleetRebalance& rebalance);

std::string ConfigMapsPath(const FleetName& fleet);
KubeQuery OrdersQuery(const FleetName& fleet);

}  // namespace apilb
