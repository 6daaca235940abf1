// The commands that wait. Each shows what it waits for on standard error, if that is a terminal,
// and fails with kDeadlineExceeded at its timeout.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "dataplane/base/clock.h"
#include "tools/apilbctl/control_client.h"

namespace apilb {

// Until a backend that `address` stands for is ready; or, if it is empty, any active one. Also
// waits for apilb to start, and for the backend to appear.
absl::Status WaitUntilReady(ControlClient client, const std::string& address, Duration timeout);

// Until a backend that `address` stands for is ready again, having been down since its drain began,
// and none is still the old process. Fails if there is no drain. Also waits for apilb to start.
absl::Status WaitUntilRestarted(ControlClient client, const std::string& address, Duration timeout);

// Until the backends that `address` stands for have no connections. Fails if the drain is undone.
absl::Status WaitUntilDrained(const ControlClient& client, const std::string& address,
                              Duration timeout);

// Until apilb has closed the connections that it means to on active backends.
absl::Status WaitUntilRebalanced(const ControlClient& client, Duration timeout);

// Until another instance holds the virtual IP. Returns that one's address.
absl::StatusOr<std::string> WaitUntilPeerHolds(const ControlClient& client);

}  // namespace apilb
