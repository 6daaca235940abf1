#include "control/virtual_ip/link.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <net/ethernet.h>
#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/base/files.h"
#include "control/base/result.h"
#include "dataplane/kernel/socket_options.h"

namespace apilb {
namespace {

// Everything is sent with this hop limit, and heeded only if it arrives with it.
constexpr int kOnLinkHops = 255;
constexpr int kReadPeriodsPerSecond = 10;
constexpr int kLinkBufferBytes = 2 << 20;  // Holds the list of a holder's clients.
constexpr int kNetworkControlClass = 0xc0;
constexpr size_t kLongestLinkPacket = 1500;

int LevelOf(int family) { return family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6; }
uint16_t EtherTypeOf(int family) {
  return htons(family == AF_INET ? ETHERTYPE_ARP : ETHERTYPE_IPV6);
}

absl::StatusOr<Descriptor> OpenLinkSocket(int domain, int type, int protocol) {
  Descriptor opened(socket(domain, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol));
  if (opened.valid()) return opened;
  if (errno == EPERM || errno == EACCES) {
    return absl::PermissionDeniedError(
        "VRRP and ARP need CAP_NET_RAW; run apilb as root, or grant it that capability");
  }
  if (errno == EAFNOSUPPORT && domain == AF_PACKET) {
    return absl::FailedPreconditionError(
        "ARP needs packet sockets; load the module af_packet, or add AF_PACKET to the unit's "
        "RestrictAddressFamilies");
  }
  return ErrnoError("cannot open a socket on the link");
}

absl::Status JoinGroup(int socket, const Address& group, const NetworkInterface& interface) {
  group_req request{.gr_interface = static_cast<uint32_t>(interface.index)};
  group.ToSockaddr(request.gr_group);
  const int level = LevelOf(group.family());
  if (setsockopt(socket, level, MCAST_JOIN_GROUP, &request, sizeof request) == 0) return {};
  return ErrnoError(absl::StrCat("cannot join the group ", group.ip(), " on ", interface.name));
}

bool BindOnLink(int socket, const Address& address) {
  sockaddr_storage storage;
  const socklen_t length = address.ToSockaddr(storage);
  return bind(socket, reinterpret_cast<sockaddr*>(&storage), length) == 0;
}

// Opens a raw or UDP socket that uses only the one interface.
absl::StatusOr<Descriptor> OpenIpSocket(const AddressOnLink& where, int type, int protocol) {
  const int family = where.address.family();
  APILB_ASSIGN_OR_RETURN(Descriptor opened, OpenLinkSocket(family, type, protocol));
  const int fd = opened.get();
  const std::string& name = where.interface.name;
  if (setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, name.c_str(), name.size()) != 0) {
    return ErrnoError("cannot use the interface " + name);
  }
  const auto set = [fd, family](int ipv4_option, int ipv6_option, int value) {
    SetOption(fd, LevelOf(family), family == AF_INET ? ipv4_option : ipv6_option, value);
  };
  set(IP_TTL, IPV6_UNICAST_HOPS, kOnLinkHops);
  set(IP_MULTICAST_TTL, IPV6_MULTICAST_HOPS, kOnLinkHops);
  set(IP_MULTICAST_LOOP, IPV6_MULTICAST_LOOP, 0);
  set(IP_TOS, IPV6_TCLASS, kNetworkControlClass);
  set(IP_RECVTTL, IPV6_RECVHOPLIMIT, 1);
  set(IP_PKTINFO, IPV6_RECVPKTINFO, 1);
  return opened;
}

// Returns a filter that passes only packets about `address`, so that others wake nobody. It may
// pass more; the parser checks everything again.
std::vector<sock_filter> NeighbourFilter(const Address& address) {
  uint32_t last_word = 0;
  for (const uint8_t byte : address.ip_bytes().last(4)) last_word = last_word << 8 | byte;
  const auto load = [](uint16_t size, uint32_t offset) {
    return sock_filter{static_cast<uint16_t>(BPF_LD | size | BPF_ABS), 0, 0, offset};
  };
  // The last two arguments say how many instructions to skip.
  const auto compare = [](uint32_t value, uint8_t if_equal, uint8_t otherwise) {
    return sock_filter{BPF_JMP | BPF_JEQ | BPF_K, if_equal, otherwise, value};
  };
  const sock_filter pass{BPF_RET | BPF_K, 0, 0, kLongestLinkPacket};
  const sock_filter drop{BPF_RET | BPF_K, 0, 0, 0};
  // clang-format off
  if (address.family() == AF_INET) {
    return {load(BPF_W, 14), compare(last_word, 3, 0),  // ARP's sender has the address,
            compare(0, 0, 3),                           // or has none
            load(BPF_W, 24), compare(last_word, 0, 1),  // and probes for it.
            pass, drop};
  }
  return {load(BPF_B, 6), compare(IPPROTO_ICMPV6, 0, 6),
          load(BPF_B, 40), compare(ND_NEIGHBOR_SOLICIT, 1, 0), compare(ND_NEIGHBOR_ADVERT, 0, 3),
          load(BPF_W, 60), compare(last_word, 0, 1),  // The end of the target address.
          pass, drop};
  // clang-format on
}

absl::StatusOr<Descriptor> OpenNeighbourSocket(const AddressOnLink& where) {
  // With protocol 0 the socket gets no packet until it is bound, and so none that is unfiltered.
  APILB_ASSIGN_OR_RETURN(Descriptor opened, OpenLinkSocket(AF_PACKET, SOCK_DGRAM, 0));
  std::vector<sock_filter> filter = NeighbourFilter(where.address);
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  const sockaddr_ll local{.sll_family = AF_PACKET,
                          .sll_protocol = EtherTypeOf(where.address.family()),
                          .sll_ifindex = where.interface.index};
  if (setsockopt(opened.get(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) != 0 ||
      bind(opened.get(), reinterpret_cast<const sockaddr*>(&local), sizeof local) != 0) {
    return ErrnoError("cannot listen for neighbours on " + where.interface.name);
  }
  return opened;
}

absl::StatusOr<Descriptor> OpenVrrpSocket(const AddressOnLink& where) {
  APILB_ASSIGN_OR_RETURN(Descriptor opened, OpenIpSocket(where, SOCK_RAW, kVrrpProtocol));
  const int family = where.address.family();
  APILB_RETURN_IF_ERROR(JoinGroup(opened.get(), VrrpGroup(family), where.interface));
  // A packet socket cannot join the group to which switches deliver other machines' probes.
  if (family == AF_INET6) {
    APILB_RETURN_IF_ERROR(
        JoinGroup(opened.get(), SolicitedNodeGroup(where.address), where.interface));
  }
  return opened;
}

absl::StatusOr<Descriptor> OpenHelloSocket(const AddressOnLink& where) {
  APILB_ASSIGN_OR_RETURN(Descriptor opened, OpenIpSocket(where, SOCK_DGRAM, 0));
  const Address group = VrrpGroup(where.address.family()).WithPort(kHelloPort);
  SetOption(opened.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (!BindOnLink(opened.get(), group)) {
    return ErrnoError(absl::StrCat("the peers need UDP port ", kHelloPort, ", so free it"));
  }
  APILB_RETURN_IF_ERROR(JoinGroup(opened.get(), group, where.interface));
  return opened;
}

absl::StatusOr<Descriptor> OpenPeerSocket(const AddressOnLink& where) {
  APILB_ASSIGN_OR_RETURN(Descriptor opened, OpenIpSocket(where, SOCK_DGRAM, 0));
  const int fd = opened.get();
  SetOption(fd, IPPROTO_IP, IP_FREEBIND, 1);  // An IPv6 address may still be tentative.
  for (const auto& [forced, capped] :
       {std::pair(SO_RCVBUFFORCE, SO_RCVBUF), std::pair(SO_SNDBUFFORCE, SO_SNDBUF)}) {
    if (!SetOption(fd, SOL_SOCKET, forced, kLinkBufferBytes)) {
      SetOption(fd, SOL_SOCKET, capped, kLinkBufferBytes);
    }
  }
  for (uint16_t port = kHelloPort + 1; port <= kHelloPort + kPeerPorts; ++port) {
    if (BindOnLink(fd, where.interface.own.WithPort(port))) return opened;
  }
  return ErrnoError(absl::StrCat("the peers need one of the UDP ports ", kHelloPort + 1, " to ",
                                 kHelloPort + kPeerPorts, ", so free one"));
}

template <typename Value>
void SendWithControl(int socket, const Address& to, std::string bytes, int type, Value value) {
  sockaddr_storage name;
  iovec part{bytes.data(), bytes.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof value)> control{};
  msghdr message{};
  message.msg_name = &name;
  message.msg_namelen = to.ToSockaddr(name);
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  auto* header = reinterpret_cast<cmsghdr*>(control.data());
  header->cmsg_level = LevelOf(to.family());
  header->cmsg_type = type;
  header->cmsg_len = CMSG_LEN(sizeof value);
  std::memcpy(CMSG_DATA(header), &value, sizeof value);
  sendmsg(socket, &message, 0);
}

void SendFrom(int socket, int interface, const Address& from, const Address& to,
              std::string bytes) {
  const auto source = from.ip_bytes();
  if (to.family() == AF_INET) {
    in_pktinfo info{.ipi_ifindex = interface};
    std::memcpy(&info.ipi_spec_dst, source.data(), sizeof info.ipi_spec_dst);
    return SendWithControl(socket, to, std::move(bytes), IP_PKTINFO, info);
  }
  in6_pktinfo info{.ipi6_ifindex = static_cast<unsigned>(interface)};
  std::memcpy(&info.ipi6_addr, source.data(), sizeof info.ipi6_addr);
  SendWithControl(socket, to, std::move(bytes), IPV6_PKTINFO, info);
}

// Returns the address to which a packet was sent, or nothing if a router has forwarded it.
std::optional<Address> DestinationIfOnLink(msghdr& message, int family) {
  std::optional<Address> destination;
  int hops = 0;
  for (cmsghdr* each = CMSG_FIRSTHDR(&message); each; each = CMSG_NXTHDR(&message, each)) {
    if (each->cmsg_level != LevelOf(family)) continue;
    const std::string_view data(reinterpret_cast<const char*>(CMSG_DATA(each)),
                                each->cmsg_len - CMSG_LEN(0));
    if (each->cmsg_type == (family == AF_INET ? IP_TTL : IPV6_HOPLIMIT)) {
      std::memcpy(&hops, data.data(), std::min(data.size(), sizeof hops));
    } else if (each->cmsg_type == (family == AF_INET ? IP_PKTINFO : IPV6_PKTINFO)) {
      PacketReader in(data);
      in.Bytes(family == AF_INET ? offsetof(in_pktinfo, ipi_addr) : 0);
      destination = in.Ip(family);
    }
  }
  return hops == kOnLinkHops ? destination : std::nullopt;
}

}  // namespace

Link::Link(std::vector<AddressOnLink> addresses) : addresses_(std::move(addresses)) {}

absl::StatusOr<std::unique_ptr<Link>> Link::Open(std::vector<AddressOnLink> addresses) {
  using Kind = Socket::Kind;
  std::unique_ptr<Link> link(new Link(std::move(addresses)));
  // A holder's last packet is a hello, so hellos are read last, and nothing older follows them.
  for (const AddressOnLink& each : link->addresses_) {
    const int family = each.address.family();
    APILB_RETURN_IF_ERROR(link->Keep(Kind::kNeighbour, family, OpenNeighbourSocket(each)));
    APILB_RETURN_IF_ERROR(link->Keep(Kind::kVrrp, family, OpenVrrpSocket(each)));
  }
  const AddressOnLink& first = link->addresses_.front();
  // SocketOf finds the first of these two, which is the one to send from.
  APILB_RETURN_IF_ERROR(link->Keep(Kind::kPeers, first.address.family(), OpenPeerSocket(first)));
  APILB_RETURN_IF_ERROR(link->Keep(Kind::kPeers, first.address.family(), OpenHelloSocket(first)));
  return link;
}

absl::Status Link::Keep(Socket::Kind kind, int family, absl::StatusOr<Descriptor> socket) {
  if (!socket.ok()) return socket.status();
  sockets_.push_back({kind, family, *std::move(socket)});
  return absl::OkStatus();
}

int Link::SocketOf(Socket::Kind kind, int family) const {
  for (const Socket& socket : sockets_) {
    if (socket.kind == kind && socket.family == family) return socket.descriptor.get();
  }
  return -1;
}

void Link::Receive(const Handlers& handlers, Time now) {
  if (now >= refill_at_) {
    refill_at_ = now + std::chrono::milliseconds(1000) / kReadPeriodsPerSecond;
    for (Socket& socket : sockets_) {
      socket.reads_left = kMostPacketsPerSecond / kReadPeriodsPerSecond;
    }
  }
  for (Socket& socket : sockets_) {
    while (socket.reads_left > 0 && ReceiveOne(socket, handlers)) --socket.reads_left;
  }
}

Time Link::AddSockets(std::vector<int>& sockets) const {
  Time resume_at = kNever;
  for (const Socket& socket : sockets_) {
    if (socket.reads_left > 0) {
      sockets.push_back(socket.descriptor.get());
    } else {
      resume_at = refill_at_;
    }
  }
  return resume_at;
}

// Returns whether there was a packet.
bool Link::ReceiveOne(const Socket& socket, const Handlers& handlers) const {
  std::array<char, kLongestLinkPacket> buffer;
  alignas(cmsghdr) std::array<char, 128> control;
  sockaddr_storage name{};
  iovec part{buffer.data(), buffer.size()};
  msghdr message{};
  message.msg_name = &name;
  message.msg_namelen = sizeof name;
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  const ssize_t size = recvmsg(socket.descriptor.get(), &message, 0);
  if (size < 0) return false;
  if ((message.msg_flags & MSG_TRUNC) != 0) return true;
  std::string_view bytes(buffer.data(), size);

  if (socket.kind == Socket::Kind::kNeighbour) {
    sockaddr_ll sender;
    std::memcpy(&sender, &name, sizeof sender);
    // A promiscuous interface also shows frames for other machines, and those of other VLANs.
    if (sender.sll_pkttype == PACKET_OTHERHOST) return true;
    MacAddress mac;
    std::copy_n(sender.sll_addr, mac.size(), mac.begin());
    if (const auto heard = DecodeNeighbourMessage(socket.family, bytes, mac)) {
      handlers.on_neighbour(*heard);
    }
    return true;
  }
  const std::optional<Address> from = Address::FromSockaddr(reinterpret_cast<sockaddr*>(&name));
  const std::optional<Address> to = DestinationIfOnLink(message, socket.family);
  if (!from || !to || from->family() != socket.family || bytes.empty()) return true;
  if (socket.kind == Socket::Kind::kVrrp) {
    // A raw IPv4 socket delivers the IP header too, whose first byte gives its length in words.
    const size_t header = socket.family == AF_INET ? 4 * static_cast<size_t>(bytes[0] & 0xf) : 0;
    bytes.remove_prefix(std::min(header, bytes.size()));
    if (const auto advert = DecodeAdvert(bytes, *from, *to)) handlers.on_advert(*from, *advert);
    return true;
  }
  const AddressOnLink& first = addresses_.front();
  const std::optional<PeerMessage> heard = DecodePeerMessage(bytes);
  if (heard && heard->group == first.address && from->WithPort(0) != first.interface.own) {
    handlers.on_peer(*from, *heard);
  }
  return true;
}

void Link::SendNeighbour(NeighbourMessage::Kind kind) {
  for (const auto& [address, interface] : addresses_) {
    const NeighbourFrame frame =
        EncodeNeighbourMessage({kind, address, interface.mac}, interface.own);
    sockaddr_ll to{.sll_family = AF_PACKET,
                   .sll_protocol = EtherTypeOf(address.family()),
                   .sll_ifindex = interface.index,
                   .sll_halen = ETHER_ADDR_LEN};
    std::ranges::copy(frame.destination, to.sll_addr);
    sendto(SocketOf(Socket::Kind::kNeighbour, address.family()), frame.payload.data(),
           frame.payload.size(), 0, reinterpret_cast<sockaddr*>(&to), sizeof to);
  }
}

void Link::SendAdvert(uint8_t router_id, uint8_t priority, const std::vector<Address>& unicast,
                      const std::optional<Address>& link_local) {
  const auto send = [&](const AddressOnLink& where, const Address& from, const Address& to) {
    SendFrom(SocketOf(Socket::Kind::kVrrp, to.family()), where.interface.index, from, to,
             EncodeAdvert({router_id, priority, {where.address}}, from, to));
  };
  const AddressOnLink& first = addresses_.front();
  for (const Address& peer : unicast) send(first, first.interface.own, peer.WithPort(0));
  if (!unicast.empty()) return;
  for (const AddressOnLink& each : addresses_) {
    const int family = each.address.family();
    send(each, family == AF_INET6 && link_local ? *link_local : each.interface.own,
         VrrpGroup(family));
  }
}

void Link::SendToPeer(const Address& to, PeerMessage::Kind kind, std::string_view body) {
  const auto& [address, interface] = addresses_.front();
  SendFrom(SocketOf(Socket::Kind::kPeers, address.family()), interface.index, interface.own, to,
           EncodePeerMessage({kind, address, body}));
}

}  // namespace apilb
