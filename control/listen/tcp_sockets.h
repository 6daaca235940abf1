// Looks up the TCP sockets of this network namespace, whichever process has them. No call blocks,
// or needs a privilege.
#pragma once

#include <optional>

#include "dataplane/base/address.h"

namespace apilb {

// Whether connections to that IPv4 address of this host go to a listener of the IPv6 family, which
// then takes both. False if the kernel could not be asked.
bool HasDualStackListener(const Address& address);

// The address to which the listener for `address` is bound: that address itself, or a wildcard.
// Empty if nothing listens there, or if the kernel could not be asked.
std::optional<Address> BoundAddressOfListener(const Address& address);

// Whether `socket` is the listener that connections to `address` reach. False if the kernel could
// not be asked.
bool IsListenerOf(const Address& address, int socket);

// Looks for a connection from this host to `target`, a local address, whose source a NAT rule has
// rewritten, and returns its original source. It examines one connection of each of the first 256
// source addresses.
std::optional<Address> FindRewrittenSource(const Address& target);

}  // namespace apilb
