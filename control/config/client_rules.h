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

// For an item of those two flags: [FRONTEND=]NETWORK.
absl::Status CheckNetworkItem(std::string_view text);

// For an `allow` that a person has written. A template that has rendered nothing must not open the
// door.
absl::Status CheckAllowIsNotEmpty(std::string_view text);

// By the name of each frontend of `plan`. It fails if an item names none of them.
absl::StatusOr<std::map<std::string, FrontendRules>> RulesOfFrontends(
    const Options& options, const std::vector<PlannedFrontend>& plan);

// A further pool's own list. Null if it has none.
absl::StatusOr<std::shared_ptr<const Networks>> AllowListOfPool(const PoolOptions& pool);

}  // namespace apilb
