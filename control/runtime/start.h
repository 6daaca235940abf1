// Opens and starts a Server's Parts.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "control/handover/handover.h"
#include "control/runtime/parts.h"

namespace apilb {

// Binds the listeners and starts the workers and the pools, but accepts no client, probes nothing
// and writes no state. The pools begin from `previous`, whose sockets are left as they are, or from
// the state file if that is null. `wake` is how the parts announce news.
absl::Status OpenParts(Parts& parts, std::multimap<std::string, Descriptor> activated,
                       const Handover* previous, const Notify& wake);

// Returns the frontend with the name in `snapshot`. If there is none, makes it from `snapshot`.
Frontend& FrontendNamed(Parts& parts, const FrontendSnapshot& snapshot);

// Lowers the connection limit as far as needed to leave descriptors for the probes of all pools.
void FitConnections(Parts& parts);

// Gives the workers `connections` and the frontends' listeners.
void ServeClients(Parts& parts, std::vector<ConnectionRecord> connections);

}  // namespace apilb
