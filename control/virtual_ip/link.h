#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/virtual_ip/election/neighbour.h"
#include "control/virtual_ip/election/peer_message.h"
#include "control/virtual_ip/election/vrrp.h"
#include "control/virtual_ip/held_address.h"
#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

// Hellos to all peers go to this UDP port of VRRP's multicast group.
inline constexpr uint16_t kHelloPort = 9644;
// An instance sends from the first free one of the next kPeerPorts ports, and takes unicast there.
// So one machine can run that many instances, each for an address of its own.
inline constexpr uint16_t kPeerPorts = 8;

// A virtual address, with port 0, and the interface that is to have it.
struct AddressOnLink {
  Address address;
  NetworkInterface interface;
};

// The sockets through which an instance hears its link and speaks on it: ARP or neighbour discovery
// and VRRP for each address, and UDP for the peers, in the family of the first address. It passes
// on only well-formed packets that no router has forwarded. One thread at a time may use it, and no
// call blocks. A packet that cannot be sent counts as lost.
class Link {
 public:
  // Each socket is read at most this often in a second, so a flood cannot take a CPU. What exceeds
  // that is left to the kernel to drop.
  static constexpr int kMostPacketsPerSecond = 5000;

  struct Handlers {
    std::function<void(const NeighbourMessage&)> on_neighbour;
    std::function<void(const Address& from, const Advert&)> on_advert;
    // Only messages of this group. `from` has the peer's port.
    std::function<void(const Address& from, const PeerMessage&)> on_peer;
  };

  // Sends nothing yet. An error names the remedy.
  static absl::StatusOr<std::unique_ptr<Link>> Open(std::vector<AddressOnLink> addresses);

  // Reads what has arrived.
  void Receive(const Handlers& handlers, Time now);
  // Appends the sockets to wait for. Returns when those that it has left out may be read again.
  Time AddSockets(std::vector<int>& sockets) const;

  // Sends one message for each address.
  void SendNeighbour(NeighbourMessage::Kind kind);
  // Advertises each address to VRRP's group, or the first one to `unicast` if that is not empty.
  // `link_local` is the interface's present IPv6 link-local address, which may come after Open.
  void SendAdvert(uint8_t router_id, uint8_t priority, const std::vector<Address>& unicast,
                  const std::optional<Address>& link_local);
  // `to` is a peer or VRRP's group, with a port. `body` has at most kMaxPeerBody bytes.
  void SendToPeer(const Address& to, PeerMessage::Kind kind, std::string_view body);

 private:
  struct Socket {
    enum class Kind : uint8_t { kNeighbour, kVrrp, kPeers };

    Kind kind;
    int family;
    Descriptor descriptor;
    int reads_left = 0;  // Until `refill_at_`.
  };

  explicit Link(std::vector<AddressOnLink> addresses);
  absl::Status Keep(Socket::Kind kind, int family, absl::StatusOr<Descriptor> socket);
  int SocketOf(Socket::Kind kind, int family) const;
  bool ReceiveOne(const Socket& socket, const Handlers& handlers) const;

  const std::vector<AddressOnLink> addresses_;
  std::vector<Socket> sockets_;  // In the order in which they are read.
  Time refill_at_ = kLongAgo;
};

}  // namespace apilb
