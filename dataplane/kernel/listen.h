// Makes the listening sockets of frontends.
#pragma once

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "dataplane/base/address.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

// Binds and listens, even on a virtual IP that is now on another machine. [::] takes IPv4 too, and
// becomes 0.0.0.0 on a host without IPv6. A port in use is retried for a second, because the ring
// of a killed apilb keeps it bound for a moment. The error names the address and the remedy.
absl::StatusOr<Descriptor> Listen(const Address& address);

// The two halves of Listen. With `share_port` it binds beside sockets that have SO_REUSEPORT set,
// and leaves that option on.
absl::StatusOr<Descriptor> Bind(const Address& address, bool share_port);
absl::Status StartListening(int socket, const Address& address);

// Gives a listening TCP socket that was made elsewhere the options that Listen sets. Clients'
// sockets inherit them.
absl::Status PrepareListener(int socket);

// The address that a socket is bound to.
absl::StatusOr<Address> LocalAddress(int socket);

// For a socket that is about to connect. With port 0 the port is chosen at the connect, so that
// each backend has all of them to itself. It sets errno on failure.
bool BindSource(int socket, const Address& source);

}  // namespace apilb
