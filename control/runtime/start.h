// Brings a Server's Parts to life.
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

// Makes it as `snapshot` says, if there is none of that name.
Frontend& FrontendNamed(Parts& parts, const FrontendSnapshot& snapshot);

// Fits the limit of connections to the descriptors that the probes of all pools leave.
void FitConnections(Parts& parts);

// Gives the workers `connections` and the frontends' listeners.
void ServeClients(Parts& parts, std::vector<ConnectionRecord> connections);

}  // namespace apilb
