// Reads and writes the fields of packets, in network byte order.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "dataplane/base/address.h"

namespace apilb {

using MacAddress = std::array<uint8_t, 6>;

// Returns a text such as "02:00:00:00:00:0a".
std::string MacText(const MacAddress& mac);

// Builds a packet from front to back.
class PacketWriter {
 public:
  // Appends the lowest `size` bytes of `value`, at most 4.
  PacketWriter& Number(uint32_t value, size_t size);
  PacketWriter& Ip(const Address& address);
  PacketWriter& Mac(const MacAddress& mac);
  PacketWriter& Bytes(std::string_view bytes);

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Reads a packet from front to back. Past the end every field is zero and ok() is false, so a
// parser needs to check only once.
class PacketReader {
 public:
  explicit PacketReader(std::string_view bytes) : rest_(bytes) {}

  uint32_t Number(size_t size);  // Of at most 4 bytes.
  Address Ip(int family);        // With port 0.
  MacAddress Mac();
  std::string_view Bytes(size_t size);

  std::string_view rest() const { return rest_; }
  bool ok() const { return ok_; }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

// Returns what an upper-layer checksum covers besides the message. It fits IPv4 and IPv6, whose
// pseudo-headers add up alike.
std::string PseudoHeader(const Address& source, const Address& destination, uint8_t protocol,
                         size_t length);
// Whether the Internet checksum over `pseudo_header` and `message` is right.
bool HasValidChecksum(const std::string& pseudo_header, std::string_view message);
// Returns `message` with that checksum in the two bytes at `offset`, which must be zero.
std::string WithChecksum(const std::string& pseudo_header, std::string message, size_t offset);

}  // namespace apilb
