// Reads the EndpointSlice in which a cluster lists its apiservers.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "absl/status/statusor.h"
#include "dataplane/base/address.h"

namespace apilb {

// The addresses in `slice`, sorted and without duplicates. There may be none, and never over
// kMaxBackends.
absl::StatusOr<std::vector<Address>> ReadApiservers(const nlohmann::json& slice);

}  // namespace apilb
