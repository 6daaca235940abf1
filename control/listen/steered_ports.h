// Which frontends on a virtual IP cannot bind their port, since a backend on this machine may
// listen on that port of every address. PortSteering has the kernel hand them their connections.
#pragma once

#include "absl/status/statusor.h"
#include "control/config/frontend_plan.h"
#include "control/options.h"
#include "dataplane/base/address.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

// Whether `frontend` is on a virtual IP and on a port that the backends have too. `options` must be
// valid.
bool IsSteered(const Options& options, const PlannedFrontend& frontend);

// Opens the listener of a steered frontend. It is bound to a free port of the loopback address, so
// that the apiserver can bind the frontend's port before or after apilb does. The sockets that it
// accepts have the address and the port that their clients dialled.
absl::StatusOr<Descriptor> ListenForSteering(const Address& address);

}  // namespace apilb
