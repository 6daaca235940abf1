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

// Chooses the source address and the range of local ports for a worker's attempts. Each worker has
// one, in its Context.
//
// The top of the kernel's range is left to probes. With several frontends, each has a reserve below
// that, which it uses once the shared ports are gone. The kernel takes milliseconds to find that a
// range is used up, so a used-up range is not tried again for kRetry.
class LocalPorts {
 public:
  static constexpr Duration kRetry = std::chrono::milliseconds(250);

  // `sources` must outlive this object.
  LocalPorts(Kernel& kernel, std::span<const Address> sources, bool use_ranges)
      : kernel_(kernel), sources_(sources), use_ranges_(use_ranges) {}

  // Returns a connecting socket, like Kernel::Connect. The result is -EADDRNOTAVAIL if no source
  // address has a port left for `frontend`, and -ENODEV if this host has none of the source
  // addresses.
  int Connect(Backend& backend, const Frontend& frontend, bool send_follows, Time now);

  // Connects from the client's own address, for --transparent. No reserve applies, because each
  // address has all the ports to itself.
  int ConnectAs(const Address& client, const Address& target, bool send_follows, Time now);

  // The size of the kernel's range of local ports, or UINT16_MAX before the first connect.
  uint32_t count() const { return count_; }
  // How many connections `frontend` can have to `backend` at once, over all source addresses.
  struct Capacity {
    uint32_t all = 0;
    uint32_t reserved = 0;  // The part of `all` that no other frontend can use.
  };
  Capacity CapacityToward(const Address& backend, const Frontend& frontend) const;
  // Reads the kernel's range again, at most once in kRetry. Returns whether it has changed.
  bool RangeHasChanged(Time now) { return LearnRange(kRetry, now); }

  // The ports of `all` that every frontend may use, and those reserved for the frontend at
  // `position`.
  static PortRange Shared(PortRange all, Frontend::Position position);
  static PortRange Reserve(PortRange all, Frontend::Position position);

 private:
  // Reads the kernel's range if the last reading is older than `freshness`. Returns whether the
  // range has changed.
  bool LearnRange(Duration freshness, Time now);
  int ConnectFrom(PortRange ports, const Address& backend, bool send_follows, Time now);

  Kernel& kernel_;
  const std::span<const Address> sources_;
  const bool use_ranges_;
  PortRange all_;  // Unknown if the kernel cannot confine a socket to a part of the range.
  uint32_t count_ = UINT16_MAX;
  Time looked_at_ = kLongAgo;  // When the range was last read.
  std::minstd_rand random_;
  // The ranges found used up, by backend, source and first port, and when to try each again.
  std::map<std::tuple<Address, Address, uint16_t>, Time> used_up_;
};

}  // namespace apilb
