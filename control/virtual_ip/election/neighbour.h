// ARP for IPv4 and neighbour discovery for IPv6, as far as they tell who has an address.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "control/virtual_ip/election/packet_bytes.h"
#include "dataplane/base/address.h"

namespace apilb {

struct NeighbourMessage {
  enum class Kind : uint8_t {
    // Asks who has the address, as any client would. It comes from the sender's own address.
    kQuestion,
    // Asks the same with no sender's address, which says that the sender means to take the address.
    // This is the probe of RFC 5227, or IPv6's duplicate address detection.
    kProbe,
    // Says that the sender has the address, whether or not it was asked.
    kAnswer,
  };

  Kind kind = Kind::kQuestion;
  Address address;   // What the message is about, with port 0.
  MacAddress mac{};  // Of the sender.

  friend bool operator==(const NeighbourMessage&, const NeighbourMessage&) = default;
};

// An Ethernet frame's destination and payload. The payload is an ARP or an IPv6 packet.
struct NeighbourFrame {
  MacAddress destination{};
  std::string payload;
};

// Returns the group to which questions and probes for an IPv6 address are sent.
Address SolicitedNodeGroup(const Address& address);

// Returns a frame for every machine that the message concerns. `own` is the sender's own address.
NeighbourFrame EncodeNeighbourMessage(const NeighbourMessage& message, const Address& own);
// Reads the payload of a frame that came from `sender`. `family` is AF_INET for ARP, or AF_INET6.
// Returns nothing for any other packet, and for a malformed one. An ordinary ARP request reads as
// an answer, since it shows who has its sender's address.
std::optional<NeighbourMessage> DecodeNeighbourMessage(int family, std::string_view payload,
                                                       const MacAddress& sender);

}  // namespace apilb
