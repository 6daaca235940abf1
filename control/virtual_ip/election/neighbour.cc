#include "control/virtual_ip/election/neighbour.h"

#include <net/ethernet.h>
#include <net/if_arp.h>
#include <netinet/icmp6.h>
#include <netinet/in.h>

#include <algorithm>

namespace apilb {
namespace {

using NeighbourKind = NeighbourMessage::Kind;

// Neighbour discovery is sent with this hop limit, and valid only if no router has lowered it.
constexpr uint32_t kUnroutedHops = 255;
// Tells receivers to replace the MAC address that they have cached.
constexpr uint32_t kOverrideFlag = 0x20000000;
constexpr size_t kIcmpChecksumAt = 2;

// An announcement is a request too, as in RFC 5227, since more machines heed those than replies.
NeighbourFrame EncodeArp(const NeighbourMessage& message, const Address& own) {
  PacketWriter out;
  out.Number(ARPHRD_ETHER, 2).Number(ETHERTYPE_IP, 2).Number(ETHER_ADDR_LEN, 1).Number(4, 1);
  out.Number(ARPOP_REQUEST, 2).Mac(message.mac);
  if (message.kind == NeighbourKind::kProbe) {
    out.Number(0, 4);
  } else {
    out.Ip(message.kind == NeighbourKind::kAnswer ? message.address : own);
  }
  out.Mac({}).Ip(message.address);
  return {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, out.bytes()};
}

std::optional<NeighbourMessage> DecodeArp(std::string_view payload) {
  PacketReader in(payload);
  const bool is_for_ipv4 = in.Number(2) == ARPHRD_ETHER && in.Number(2) == ETHERTYPE_IP &&
                           in.Number(1) == ETHER_ADDR_LEN && in.Number(1) == 4;
  const uint32_t operation = in.Number(2);
  const MacAddress mac = in.Mac();
  const Address sender = in.Ip(AF_INET);
  in.Mac();
  const Address target = in.Ip(AF_INET);
  if (!in.ok() || !is_for_ipv4 || (operation != ARPOP_REQUEST && operation != ARPOP_REPLY)) {
    return std::nullopt;
  }
  if (!sender.is_wildcard()) return NeighbourMessage{NeighbourKind::kAnswer, sender, mac};
  if (operation != ARPOP_REQUEST) return std::nullopt;
  return NeighbourMessage{NeighbourKind::kProbe, target, mac};
}

NeighbourFrame EncodeDiscovery(const NeighbourMessage& message, const Address& own) {
  const bool answers = message.kind == NeighbourKind::kAnswer;
  const bool probes = message.kind == NeighbourKind::kProbe;
  const Address source = answers ? message.address : probes ? Address() : own;
  const Address group = answers ? Address::FromIp("ff02::1", 0).value_or(Address())
                                : SolicitedNodeGroup(message.address);
  PacketWriter icmp;
  icmp.Number(answers ? ND_NEIGHBOR_ADVERT : ND_NEIGHBOR_SOLICIT, 1).Number(0, 3);
  icmp.Number(answers ? kOverrideFlag : 0, 4).Ip(message.address);
  if (!probes) {
    icmp.Number(answers ? ND_OPT_TARGET_LINKADDR : ND_OPT_SOURCE_LINKADDR, 1).Number(1, 1);
    icmp.Mac(message.mac);
  }
  const size_t length = icmp.bytes().size();
  PacketWriter out;
  out.Number(6 << 28, 4).Number(length, 2).Number(IPPROTO_ICMPV6, 1).Number(kUnroutedHops, 1);
  out.Ip(source).Ip(group);
  out.Bytes(WithChecksum(PseudoHeader(source, group, IPPROTO_ICMPV6, length), icmp.bytes(),
                         kIcmpChecksumAt));
  const Address::Bytes& last = group.bytes();
  return {{0x33, 0x33, last[12], last[13], last[14], last[15]}, out.bytes()};
}

std::optional<NeighbourMessage> DecodeDiscovery(std::string_view payload, const MacAddress& mac) {
  PacketReader in(payload);
  const uint32_t version = in.Number(4) >> 28;
  const uint32_t length = in.Number(2);
  const bool is_local_icmp = in.Number(1) == IPPROTO_ICMPV6 && in.Number(1) == kUnroutedHops;
  const Address source = in.Ip(AF_INET6);
  const Address destination = in.Ip(AF_INET6);
  const std::string_view body = in.Bytes(length);
  PacketReader icmp(body);
  const uint32_t type = icmp.Number(1);
  const uint32_t code = icmp.Number(1);
  icmp.Bytes(6);  // The checksum and the flags.
  const Address target = icmp.Ip(AF_INET6);
  if (!icmp.ok() || version != 6 || !is_local_icmp || code != 0 || target.family() != AF_INET6 ||
      !HasValidChecksum(PseudoHeader(source, destination, IPPROTO_ICMPV6, length), body)) {
    return std::nullopt;
  }
  if (type == ND_NEIGHBOR_ADVERT) return NeighbourMessage{NeighbourKind::kAnswer, target, mac};
  if (type != ND_NEIGHBOR_SOLICIT) return std::nullopt;
  return NeighbourMessage{source.is_wildcard() ? NeighbourKind::kProbe : NeighbourKind::kQuestion,
                          target, mac};
}

}  // namespace

Address SolicitedNodeGroup(const Address& address) {
  Address::Bytes group = {0xff, 0x02, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x01, 0xff};
  std::copy(address.bytes().end() - 3, address.bytes().end(), group.end() - 3);
  return {group, 0};
}

NeighbourFrame EncodeNeighbourMessage(const NeighbourMessage& message, const Address& own) {
  return message.address.family() == AF_INET ? EncodeArp(message, own)
                                             : EncodeDiscovery(message, own);
}

std::optional<NeighbourMessage> DecodeNeighbourMessage(int family, std::string_view payload,
                                                       const MacAddress& sender) {
  return family == AF_INET ? DecodeArp(payload) : DecodeDiscovery(payload, sender);
}

}  // namespace apilb
