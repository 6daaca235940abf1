#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "dataplane/base/address.h"

namespace apilb {

// The addresses of one family that share their first bits.
class Network {
 public:
  // `prefix` counts in the family of `member`, and is at most BitsOf that.
  Network(const Address& member, int prefix);
  // What counts as one client: an IPv4 address, or an IPv6 /64.
  static Network OfClient(const Address& client);
  static int BitsOf(const Address& address) { return address.family() == AF_INET ? 32 : 128; }

  const Address& first() const { return first_; }  // With port 0.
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
  // For each family: in order, and none inside another.
  std::array<std::vector<Network>, 2> by_family_;
};

// A union, whose parts other unions may share.
using NetworkLists = std::vector<std::shared_ptr<const Networks>>;
bool AnyContains(const NetworkLists& lists, const Address& address);

}  // namespace apilb
