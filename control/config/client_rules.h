// Reads --allow and --accept-proxy, and finds what they say of each frontend and pool.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/config/frontend_plan.h"
#include "control/options.h"
#include "dataplane/base/networks.h"
#include "dataplane/shared/frontend.h"

namespace apilb {

// Reads IP or IP/PREFIX. An IPv6 address may be in brackets. Bits past the prefix must be zero.
absl::StatusOr<Network> ParseNetwork(std::string_view text);

// Checks one item of --allow or --accept-proxy, which has the form [FRONTEND=]NETWORK.
absl::Status CheckNetworkItem(std::string_view text);

// Refuses an `allow` that is written but empty. An empty list admits everybody, and is likely to
// come from a template that rendered nothing.
absl::Status CheckAllowIsNotEmpty(std::string_view text);

// Returns the rules of each frontend of `plan`, by its name. Fails if an item names a frontend that
// is not in the plan.
absl::StatusOr<std::map<std::string, FrontendRules>> RulesOfFrontends(
    const Options& options, const std::vector<PlannedFrontend>& plan);

// Returns the `allow` list of a pool other than the default one, or null if it has none.
absl::StatusOr<std::shared_ptr<const Networks>> AllowListOfPool(const PoolOptions& pool);

}  // namespace apilb
