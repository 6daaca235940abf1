// Keeps NAT rules away from the connections that --transparent makes.
//
// Such a connection starts on this host with a client's address, so a rule that masquerades the
// pods' network, as flannel's does, takes it for a pod's traffic. The kernel applies NAT only to
// tracked connections, whether the rule is in nftables or in legacy iptables.
#pragma once

#include "absl/status/status.h"

namespace apilb {

// Makes or renews the nftables table `apilb` of each family, which exempts the packets to and from
// the aliases of transparent_routes.h from connection tracking. It needs CAP_NET_ADMIN.
absl::Status UntrackTransparentAliases();

}  // namespace apilb
