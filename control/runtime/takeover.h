// Turns a Server's Parts into a Handover, and a Handover's connections back into live ones.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "control/handover/handover.h"
#include "control/runtime/parts.h"

namespace apilb {

// `connections` are those that the data plane has given up, if any.
Handover DescribeParts(Parts& parts, std::vector<ConnectionRecord> connections);

// Renames the removed pools whose names `options` give to new ones. It comes before OpenParts.
void RenameFormerPools(const Options& options, Handover& handover);

// For a client of `old` that has no pool yet. It leads where that did, even if the name does not.
Frontend& FrontendForNewClient(Parts& parts, FrontendSnapshot old);

// Fails if `parts`, which were opened from `handover`, cannot serve its clients: a pool is unknown,
// or has lost its last usable backend.
// A rehearsal checks more, since no traffic waits for it.
absl::Status CheckTakeover(Parts& parts, const Handover& handover, bool rehearsing);

// Takes the connections out of `handover`, and points them at the frontends and backends of
// `parts`.
std::vector<ConnectionRecord> TakeConnections(Parts& parts, Handover& handover);

}  // namespace apilb
