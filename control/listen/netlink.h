// Asks the kernel about this host's addresses and routes. No call blocks, or needs a privilege.
#pragma once

#include <cstdint>
#include <optional>

#include "dataplane/base/address.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

// The route metric that marks a virtual address of apilb's, and its route. Unlike a label or a
// protocol, a metric works for both families from Linux 4.18.
inline constexpr uint32_t kVirtualIpMetric = 1'006'443;

// A socket that becomes readable when an address or a route changes. Invalid if there can be none.
Descriptor OpenAddressNews();
// Reads the notifications on a socket from OpenAddressNews. Returns whether any of them may change
// which addresses are this host's.
bool TakeAddressNews(int news);

// Whether packets to `address` stay on this host. Empty if the kernel could not be asked.
std::optional<bool> HasLocalRoute(const Address& address);

}  // namespace apilb
