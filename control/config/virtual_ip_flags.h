// Reads and checks the flags of a virtual IP. Each error names its flag and the remedy.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/options.h"
#include "dataplane/base/address.h"

namespace apilb {

// The name of the frontend that listens on the virtual addresses which have a port.
inline constexpr const char* kVirtualFrontend = "virtual";
// The most other instances that one instance keeps track of.
inline constexpr size_t kMaxPeers = 32;

// Returns the addresses of --virtual-ip, the IPv4 one first. One that has no frontend has port 0.
absl::StatusOr<std::vector<Address>> VirtualAddresses(const Options& options);
// Returns the addresses of --virtual-ip-peers without duplicates, each with port 0.
absl::StatusOr<std::vector<Address>> ListedPeers(const Options& options);
// Whether the IP address of `address` is one of `addresses`, whatever their ports.
bool HasIp(const std::vector<Address>& addresses, const Address& address);

// Checks the value of --virtual-ip-interface. The error does not name the flag.
absl::Status CheckInterfaceName(std::string_view name);
// Checks the flags of a virtual IP against each other, and against the backends of all pools.
absl::Status CheckVirtualIpFlags(const Options& options);

}  // namespace apilb
