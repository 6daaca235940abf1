// Keeps apilb from being its own backend, which would loop until it ran out of connections.
#pragma once

#include <functional>

#include "absl/status/status.h"
#include "control/listen/local_addresses.h"
#include "control/options.h"
#include "dataplane/base/address.h"

namespace apilb {

// Whether a connection to `backend` would arrive at a socket that is bound to `frontend`.
bool Reaches(const Address& backend, const Address& frontend, LocalAddresses& local);

// Fails if `is_frontend` holds for a configured backend of any pool, or for one of its extra ports.
absl::Status RefuseOwnFrontend(const Options& options,
                               const std::function<bool(const Address&)>& is_frontend);

// The same before anything is bound, so without the frontends that systemd passes.
absl::Status RefuseOwnFrontend(const Options& options);

}  // namespace apilb
