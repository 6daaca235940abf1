#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <random>
#include <span>
#include <tuple>

#include "dataplane/kernel/kernel.h"
#include "dataplane/shared/backend.h"
#include "dataplane/shared/frontend.h"

namespace apilb {

// Chooses the address and the ports that a worker's attempts come from.
//
// The top of the kernel's range is left to probes. With several frontends, each has a reserve below
// that, which it uses once the shared ports are gone. The kernel takes milliseconds to find that a
// range is used up, so that is remembered for a moment.
class LocalPorts {
 public:
  static constexpr Duration kRetry = std::chrono::milliseconds(250);

  // `sources` outlives it.
  LocalPorts(Kernel& kernel, std::span<const Address> sources, bool use_ranges)
      : kernel_(kernel), sources_(sources), use_ranges_(use_ranges) {}

  // As Kernel::Connect. It gives -EADDRNOTAVAIL if no source has a port for `frontend`, and -ENODEV
  // if this host has none of them.
  int Connect(Backend& backend, const Frontend& frontend, bool send_follows, Time now);

  // From a client's own address, which has every port to itself.
  int ConnectAs(const Address& client, const Address& target, bool send_follows, Time now);

  // How many there are toward one backend, as far as it has learnt.
  uint32_t count() const { return all_.known() ? all_.last - all_.first + 1 : UINT16_MAX; }

  // The parts of `all`, for one of `place.count` frontends.
  static PortRange Shared(PortRange all, Frontend::Place place);
  static PortRange Reserve(PortRange all, Frontend::Place place);

 private:
  // Returns whether it has changed.
  bool LearnRange(Duration freshness, Time now);
  int ConnectFrom(PortRange ports, const Address& backend, bool send_follows, Time now);

  Kernel& kernel_;
  const std::span<const Address> sources_;
  const bool use_ranges_;
  PortRange all_;
  Time looked_at_ = kLongAgo;  // For `all_`.
  std::minstd_rand random_;
  // When to try again, by backend, source and first port.
  std::map<std::tuple<Address, Address, uint16_t>, Time> used_up_;
};

}  // namespace apilb
