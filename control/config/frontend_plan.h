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
  uint16_t extra_port = 0;  // On the pool's machines. 0 leads to its backends themselves.
};

// Those of --listen in their order, and then those of the other pools and of the extra ports. It
// fails if two have one name or port. `activated` has the addresses of those that systemd passes,
// which extra ports can follow only once they are known.
absl::StatusOr<std::vector<PlannedFrontend>> PlanFrontends(
    const Options& options, const std::multimap<std::string, Address>& activated = {});

// Of the frontends of --listen, those on which the server names of `pool` count.
absl::StatusOr<std::vector<FrontendSpec>> RoutingFrontends(const Options& options,
                                                           const PoolOptions& pool);

}  // namespace apilb
