#pragma once

#include <optional>
#include <string>
#include <vector>

#include "control/handover/handover.h"
#include "control/status.h"

namespace apilb {

// A Server at one moment. `frontends` and `backends` are in the order of those in `status`, whose
// unresolved names come last and have no snapshot.
struct Readings {
  ServerStatus status;
  bool live = false;
  std::optional<bool> state_saved;  // Empty without a state file.
  ProcessTotals totals;
  std::vector<FrontendSnapshot> frontends;
  std::vector<BackendSnapshot> backends;
};

// In the Prometheus text format. docs/metrics.md lists them.
std::string RenderMetrics(const Readings& readings);

}  // namespace apilb
