// Turns a Server's Parts into a Handover, and a Handover's connections back into live ones.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "control/handover/handover.h"
#include "control/runtime/parts.h"

namespace apilb {

// Returns the handover for `parts`. `connections` are those that the workers have released.
Handover DescribeParts(Parts& parts, std::vector<ConnectionRecord> connections);

// Renames each removed pool whose name `options` give to a new pool. Call it before OpenParts.
void RenameFormerPools(const Options& options, Handover& handover);

// Returns the frontend for a client that came through `old` and has no pool yet. The result leads
// to the same pool and port as `old` did, even if the reload gave its name to another frontend.
Frontend& FrontendForNewClient(Parts& parts, FrontendSnapshot old);

// Fails if `parts`, which were opened from `handover`, cannot serve its clients: a pool is unknown,
// or has lost its last usable backend.
// A rehearsal also makes the slow checks, since traffic is not paused for it.
absl::Status CheckTakeover(Parts& parts, const Handover& handover, bool rehearsing);

// Takes the connections out of `handover`, and points them at the frontends and backends of
// `parts`.
std::vector<ConnectionRecord> TakeConnections(Parts& parts, Handover& handover);

// Lists the sockets that the probes have left, for Handover::probe_sockets. The probes must have
// stopped. The pools still own the sockets, and use them again if the reload fails.
std::vector<HandedProbeSocket> ListProbeSockets(const Parts& parts);
// Makes the pools own those sockets. Call it before the probes are given their backends.
void TakeProbeSockets(Parts& parts, const Handover& handover);

}  // namespace apilb
