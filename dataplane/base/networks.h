#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "dataplane/base/address.h"

namespace apilb {

// An IPv4 or IPv6 network, as CIDR notation describes it.
class Network {
 public:
  // The network that contains `member` and has a prefix of `prefix` bits, at most BitsOf(member).
  Network(const Address& member, int prefix);
  // The network that counts as one client for limits: a single IPv4 address, or an IPv6 /64.
  static Network OfClient(const Address& client);
  static int BitsOf(const Address& address) { return address.family() == AF_INET ? 32 : 128; }

  const Address& first() const { return first_; }  // The network's lowest address, with port 0.
  bool Contains(const Address& address) const;
  std::string ToString() const;  // "192.0.2.0/24", or a bare address if there is only one.

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 that <=> is compared with.
  friend auto operator<=>(const Network&, const Network&) = default;

 private:
  Address first_;
  uint8_t prefix_;
};

// A set of networks, which may overlap. A look-up is a binary search.
class Networks {
 public:
  explicit Networks(std::vector<Network> networks);

  bool Contains(const Address& address) const;

 private:
  // One list for each family. Each is sorted, and no network in it contains another.
  std::array<std::vector<Network>, 2> by_family_;
};

// The union of several sets of networks. The sets are shared, so that one long list can be part of
// many unions.
using NetworkLists = std::vector<std::shared_ptr<const Networks>>;
bool AnyContains(const NetworkLists& lists, const Address& address);

}  // namespace apilb
