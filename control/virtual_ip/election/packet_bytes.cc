#include "control/virtual_ip/election/packet_bytes.h"

#include <algorithm>

#include "absl/strings/str_format.h"

namespace apilb {
namespace {

uint16_t ChecksumOver(const std::string& pseudo_header, std::string_view message) {
  const std::string bytes = pseudo_header + std::string(message);
  uint64_t sum = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    sum += static_cast<uint64_t>(static_cast<uint8_t>(bytes[i])) << (i % 2 == 0 ? 8 : 0);
  }
  while (sum > UINT16_MAX) sum = (sum & UINT16_MAX) + (sum >> 16);
  return static_cast<uint16_t>(~sum);
}

}  // namespace

std::string MacText(const MacAddress& mac) {
  return absl::StrFormat("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
                         mac[5]);
}

PacketWriter& PacketWriter::Number(uint32_t value, size_t size) {
  for (size_t i = size; i > 0; --i) bytes_.push_back(static_cast<char>(value >> (8 * (i - 1))));
  return *this;
}

PacketWriter& PacketWriter::Ip(const Address& address) {
  for (const uint8_t byte : address.ip_bytes()) Number(byte, 1);
  return *this;
}

PacketWriter& PacketWriter::Mac(const MacAddress& mac) {
  for (const uint8_t byte : mac) Number(byte, 1);
  return *this;
}

PacketWriter& PacketWriter::Bytes(std::string_view bytes) {
  bytes_ += bytes;
  return *this;
}

std::string_view PacketReader::Bytes(size_t size) {
  ok_ &= size <= rest_.size();
  if (!ok_) return rest_ = {};
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

uint32_t PacketReader::Number(size_t size) {
  uint32_t value = 0;
  for (const char byte : Bytes(size)) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

Address PacketReader::Ip(int family) {
  Address::Bytes bytes{};
  const size_t size = family == AF_INET ? 4 : bytes.size();
  if (family == AF_INET) bytes[10] = bytes[11] = 0xff;
  std::ranges::copy(Bytes(size), bytes.end() - size);
  return {bytes, 0};
}

MacAddress PacketReader::Mac() {
  MacAddress mac{};
  std::ranges::copy(Bytes(mac.size()), mac.begin());
  return mac;
}

std::string PseudoHeader(const Address& source, const Address& destination, uint8_t protocol,
                         size_t length) {
  return PacketWriter().Ip(source).Ip(destination).Number(length, 4).Number(protocol, 4).bytes();
}

bool HasValidChecksum(const std::string& pseudo_header, std::string_view message) {
  return ChecksumOver(pseudo_header, message) == 0;
}

std::string WithChecksum(const std::string& pseudo_header, std::string message, size_t offset) {
  const uint16_t checksum = ChecksumOver(pseudo_header, message);
  return message.replace(offset, 2, PacketWriter().Number(checksum, 2).bytes());
}

}  // namespace apilb
