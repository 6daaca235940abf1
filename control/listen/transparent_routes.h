// The routes that bring a local backend's replies back to apilb, when it connects from a client's
// address.
//
// apilb reaches a backend that listens on all addresses through an alias, which nobody else uses.
// So a rule needs to look only at a reply's source, and the backend's direct clients keep their own
// routes and ports. 127.0.0.1 would not do, since the kubelet's firewall drops what comes to it
// from elsewhere.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "control/options.h"
#include "dataplane/base/address.h"

namespace apilb {

// The routing table in which every address is local.
inline constexpr uint32_t kTransparentTable = 6443;

Address TransparentAlias(int family, uint16_t port);

// Adds the aliases with their rules, and a rule for each loopback backend of a transparent pool.
// What is there already stays. It needs CAP_NET_ADMIN. `options` must be valid.
absl::Status AddTransparentRoutes(const Options& options);

}  // namespace apilb
