// Finds the backends that are one apiserver under several addresses.
//
// An apiserver does not say who it is, and replicas may share a certificate. So addresses count as
// one apiserver only where they belong to one host: they are this host's addresses, or the
// addresses of one name. They must have the same port and no two different certificates. They must
// also be of different kinds (IPv4, IPv6, or the loopback address of either), since two of one kind
// may well be two servers. On this host the kernel can settle that: addresses other than loopback
// may be of one kind if a single listening socket serves them.
#pragma once

#include <map>

#include "control/registry/backend_table.h"
#include "control/registry/locality.h"
#include "control/registry/membership.h"

namespace apilb {

// Finds the aliases among the members of `listed`. `before` is the previous result. It still holds
// for an apiserver while one of its addresses is out of service, because the apiserver may be
// restarting with a new certificate.
Aliases FindAliases(const std::map<Address, Listing>& listed, const BackendTable& table,
                    const Aliases& before, const Locality& locality);

// Whether two backends could be one apiserver, although FindAliases cannot be sure.
bool MayBeAliases(const TrackedBackend& one, const TrackedBackend& other, const Locality& locality);

}  // namespace apilb
