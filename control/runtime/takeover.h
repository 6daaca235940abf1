// Turns a Server's Parts into a Handover, and a Handover's connections back into live ones.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "control/handover/handover.h"
#include "control/runtime/parts.h"

namespace apilb {

// `connections` are those that the data plane has given up, if any.
Handover DescribeParts(Parts& parts, std::vector<ConnectionRecord> connections);

// Fails if `parts`, which were opened from `handover`, cannot serve its clients: a pool is unknown,
// or has lost its last usable backend.
absl::Status CheckTakeover(Parts& parts, const Handover& handover);

// Takes the connections out of `handover`, and points them at the frontends and backends of
// `parts`.
std::vector<ConnectionRecord> TakeConnections(Parts& parts, Handover& handover);

}  // namespace apilb
