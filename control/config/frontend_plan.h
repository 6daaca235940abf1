// Which frontends there are, and where each leads.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/options.h"
#include "control/specs.h"

namespace apilb {

struct PlannedFrontend {
  FrontendSpec spec;
  std::string pool;
  // The extra port of the pool's machines that the frontend leads to, or 0 if it leads to the
  // backends' own ports.
  uint16_t extra_port = 0;
};

// Returns the frontends of --listen in their order, and then those of the other pools and of the
// extra ports. Fails if two have one name or port. `activated` has the addresses of the sockets
// that systemd passes, without which their extra ports cannot be planned.
absl::StatusOr<std::vector<PlannedFrontend>> PlanFrontends(
    const Options& options, const std::multimap<std::string, Address>& activated = {});

// Returns the frontends of --listen that route clients to `pool` by its server names.
absl::StatusOr<std::vector<FrontendSpec>> RoutingFrontends(const Options& options,
                                                           const PoolOptions& pool);

}  // namespace apilb
