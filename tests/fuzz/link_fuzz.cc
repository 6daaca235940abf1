// Whatever arrives from the link, the parsers stay in bounds and accept only what they would write
// the same way. An Election that hears it keeps its table and its rate of packets bounded, and a
// holder with no admitted peer never gives the address up.
//
// An input is a series of packets. Each has a byte for its socket and sender, one for the
// milliseconds that pass before it, and one for its length.
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "control/config/virtual_ip_flags.h"
#include "control/virtual_ip/election/election.h"
#include "dataplane/base/invariant.h"

namespace apilb {
namespace {

Address FuzzedIp(int family, uint32_t number) {
  const std::string prefix = family == AF_INET ? "192.0.2." : "2001:db8::";
  return Address::FromIp(prefix + std::to_string(number), 0).value_or(Address());
}

// Few mutations keep a checksum right, so each packet is also tried with its checksum mended.
std::string Mended(std::string_view bytes, const std::string& pseudo_header, size_t offset) {
  std::string packet(bytes);
  if (packet.size() < offset + 2) return packet;
  packet[offset] = packet[offset + 1] = 0;
  return WithChecksum(pseudo_header, packet, offset);
}

void HearAdvert(std::string_view bytes, const Address& from, Election& election, Time now) {
  const Address to = VrrpGroup(from.family());
  const std::string pseudo_header = PseudoHeader(from, to, kVrrpProtocol, bytes.size());
  for (const std::string& packet : {std::string(bytes), Mended(bytes, pseudo_header, 6)}) {
    const std::optional<Advert> advert = DecodeAdvert(packet, from, to);
    if (!advert) continue;
    APILB_INVARIANT(advert->router_id != 0 && 8 + 4 * advert->addresses.size() <= packet.size());
    election.OnAdvert(from, *advert, now);
  }
}

void HearNeighbour(std::string_view bytes, const Address& from, Election& election, Time now) {
  constexpr size_t kIpv6Header = 40;
  std::string mended(bytes);
  if (bytes.size() > kIpv6Header) {
    PacketReader in(bytes.substr(8));
    const Address source = in.Ip(AF_INET6);
    const Address destination = in.Ip(AF_INET6);
    mended.resize(kIpv6Header);
    mended += Mended(in.rest(), PseudoHeader(source, destination, 58, in.rest().size()), 2);
  }
  for (const std::string& packet : {std::string(bytes), mended}) {
    const auto message = DecodeNeighbourMessage(from.family(), packet, {2, 0, 0, 0, 0, 2});
    if (!message) continue;
    APILB_INVARIANT(message->address.family() == from.family());
    const std::string again = EncodeNeighbourMessage(*message, from).payload;
    APILB_INVARIANT(DecodeNeighbourMessage(from.family(), again, message->mac) == message);
    election.OnNeighbour(*message, now);
  }
}

void HearPeer(std::string_view bytes, const Address& from, Election& election, Time now) {
  const std::optional<PeerMessage> message = DecodePeerMessage(bytes);
  if (!message) return;
  APILB_INVARIANT(EncodePeerMessage(*message) == bytes);
  const std::optional<Hello> hello = DecodeHello(message->body);
  if (!hello) return;
  APILB_INVARIANT(DecodeHello(EncodeHello(*hello)) == hello);
  election.OnHello(from, *hello, now);
}

void HearAll(std::string_view input, bool holds, bool admits) {
  const Time start = Time(std::chrono::hours(1));
  Time now = start;
  Election election({.addresses = {FuzzedIp(AF_INET, 100), FuzzedIp(AF_INET6, 100)}}, now);
  MachineFacts facts{.mac = {2, 0, 0, 0, 0, 1}, .has_link = true};
  if (holds) facts.presence = MachineFacts::Presence::kOwn;
  int64_t packets = 0;
  const auto advance = [&] {
    const ElectionSteps steps = election.Advance(facts, now);
    packets += steps.hello.has_value() + steps.advert.has_value() + steps.neighbour.has_value();
    if (steps.add) facts.presence = MachineFacts::Presence::kOwn;
    if (steps.remove) facts.presence = MachineFacts::Presence::kAbsent;
    APILB_INVARIANT(election.next() > now && election.next() <= now + std::chrono::seconds(1));
    APILB_INVARIANT(!steps.remove || admits);
    APILB_INVARIANT(packets <= 10 + (now - start) / std::chrono::milliseconds(10));
  };
  advance();
  for (PacketReader in(input); !in.rest().empty();) {
    const uint32_t route = in.Number(1);
    const Time arrival = now + std::chrono::milliseconds(in.Number(1));
    const std::string_view bytes = in.Bytes(in.Number(1));
    while (election.next() < arrival) {
      now = election.next();
      advance();
    }
    now = arrival;
    const Address from = FuzzedIp((route & 1) != 0 ? AF_INET6 : AF_INET, route / 6 + 1);
    (route % 6 < 2   ? HearAdvert
     : route % 6 < 4 ? HearNeighbour
                     : HearPeer)(bytes, from, election, now);
    if (const ElectionPeer* peer = election.peers().Find(from); peer != nullptr && admits) {
      election.Admit(from, peer->hello.mac);
    }
    advance();
    APILB_INVARIANT(election.peers().all().size() <= kMaxPeers);
  }
}

}  // namespace
}  // namespace apilb

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const bool holds : {false, true}) {
    for (const bool admits : {false, true}) {
      apilb::HearAll({reinterpret_cast<const char*>(data), size}, holds, admits);
    }
  }
  return 0;
}
