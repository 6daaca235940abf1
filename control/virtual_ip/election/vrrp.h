// VRRP advertisements. apilb sends version 3 (RFC 9568). It also reads version 2, which keepalived
// sends by default, to learn which router IDs and addresses are in use.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"

namespace apilb {

inline constexpr uint8_t kVrrpProtocol = 112;
inline constexpr Duration kAdvertInterval = std::chrono::milliseconds(100);

// apilb uses only the lowest priorities, so that no router ever yields to it.
inline constexpr uint8_t kPriorityResigning = 0;
inline constexpr uint8_t kPriorityCannotServe = 1;
inline constexpr uint8_t kPriorityCanServe = 2;

struct Advert {
  uint8_t router_id = 0;
  uint8_t priority = 0;
  std::vector<Address> addresses;  // Of the packet's family, and with port 0.

  friend bool operator==(const Advert&, const Advert&) = default;
};

// Returns VRRP's multicast group, 224.0.0.18 or ff02::12.
Address VrrpGroup(int family);

// Returns the payload of an IP packet from `source` to `destination`. Its checksum covers the
// pseudo-header on IPv4 too. RFC 9568 leaves that out, but keepalived and tcpdump expect it.
std::string EncodeAdvert(const Advert& advert, const Address& source, const Address& destination);
// Reads such a payload, with either kind of checksum on IPv4. Returns nothing if it is malformed.
std::optional<Advert> DecodeAdvert(std::string_view bytes, const Address& source,
                                   const Address& destination);

}  // namespace apilb
