#include "control/virtual_ip/election/vrrp.h"

#include "control/virtual_ip/election/packet_bytes.h"

namespace apilb {
namespace {

// The first byte holds the version, and the type 1 for an advertisement.
constexpr uint32_t kAdvertOfVersion2 = 0x21;
constexpr uint32_t kAdvertOfVersion3 = 0x31;
constexpr size_t kAdvertChecksumAt = 6;

}  // namespace

Address VrrpGroup(int family) {
  return Address::FromIp(family == AF_INET ? "224.0.0.18" : "ff02::12", 0).value_or(Address());
}

std::string EncodeAdvert(const Advert& advert, const Address& source, const Address& destination) {
  PacketWriter out;
  out.Number(kAdvertOfVersion3, 1).Number(advert.router_id, 1).Number(advert.priority, 1);
  out.Number(advert.addresses.size(), 1);
  out.Number(kAdvertInterval / std::chrono::milliseconds(10), 2).Number(0, 2);
  for (const Address& address : advert.addresses) out.Ip(address);
  return WithChecksum(PseudoHeader(source, destination, kVrrpProtocol, out.bytes().size()),
                      out.bytes(), kAdvertChecksumAt);
}

std::optional<Advert> DecodeAdvert(std::string_view bytes, const Address& source,
                                   const Address& destination) {
  PacketReader in(bytes);
  const uint32_t kind = in.Number(1);
  Advert advert;
  advert.router_id = in.Number(1);
  advert.priority = in.Number(1);
  uint32_t count = in.Number(1);
  in.Bytes(4);  // The interval and the checksum.
  for (; count > 0 && in.ok(); --count) advert.addresses.push_back(in.Ip(source.family()));
  if (!in.ok() || advert.router_id == 0) return std::nullopt;
  if (kind != kAdvertOfVersion2 && kind != kAdvertOfVersion3) return std::nullopt;
  const bool intact =
      HasValidChecksum(PseudoHeader(source, destination, kVrrpProtocol, bytes.size()), bytes) ||
      (source.family() == AF_INET && HasValidChecksum("", bytes));
  return intact ? std::optional(advert) : std::nullopt;
}

}  // namespace apilb
