#include "control/listen/steered_ports.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "control/config/pool_settings.h"
#include "control/config/virtual_ip_flags.h"
#include "dataplane/kernel/listen.h"

namespace apilb {

bool IsSteered(const Options& options, const PlannedFrontend& frontend) {
  const std::optional<Address>& address = frontend.spec.address;
  if (!address || !HasIp(VirtualAddresses(options).value(), *address)) return false;
  const uint16_t port = address->port();
  if (port == frontend.extra_port) return true;
  for (const PoolOptions& pool : ConfiguredPools(options)) {
    const std::vector<BackendSpec> backends = Backends(pool).value();
    // Backends that are found or added later have --backend-port.
    const bool gets_more = backends.empty() || pool.discover || pool.discover_peers;
    if ((gets_more && port == pool.backend_port) ||
        std::ranges::count(backends, port, &BackendSpec::port) > 0) {
      return true;
    }
  }
  return false;
}

absl::StatusOr<Descriptor> ListenForSteering(const Address& address) {
  return Listen(*Address::FromIp(address.family() == AF_INET ? "127.0.0.1" : "::1", 0));
}

}  // namespace apilb
