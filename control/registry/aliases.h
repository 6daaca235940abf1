// Finds the backends that are one apiserver under several addresses.
//
// An apiserver does not say who it is, and replicas may share a certificate. So addresses count as
// one only where they belong to one host: a loopback address and this host's other addresses, or
// the addresses of one name. They must have the same port and no two different
// certificates. They must also be of different kinds (IPv4, IPv6, or the loopback address of
// either), since two of one kind are more likely two servers.
#pragma once

#include <functional>
#include <map>

#include "control/registry/backend_table.h"
#include "control/registry/membership.h"

namespace apilb {

using IsLocal = std::function<bool(const Address&)>;

// Looks among the members of `listed`. `before` is the previous result, which holds for an
// apiserver while one of its addresses is out of service: it may be restarting with a new
// certificate.
Aliases FindAliases(const std::map<Address, Listing>& listed, const BackendTable& table,
                    const Aliases& before, const IsLocal& is_local);

// Whether two backends could be one apiserver, although FindAliases cannot be sure.
bool MayBeAliases(const TrackedBackend& one, const TrackedBackend& other, const IsLocal& is_local);

}  // namespace apilb
