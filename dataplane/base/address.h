#pragma once

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace apilb {

// A host, which may be a name, and the port that was written with it.
struct HostPort {
  std::string host;  // Without brackets. Empty for ":443".
  std::optional<uint16_t> port;
};

// Splits "HOST", "HOST:PORT", ":PORT", "[V6]", "[V6]:PORT" or a bare "V6". Port 0 is accepted.
absl::StatusOr<HostPort> SplitHostPort(std::string_view text);

// An IP address and a TCP port. An IPv4-mapped IPv6 address equals the IPv4 address that it maps.
class Address {
 public:
  using Bytes = std::array<uint8_t, 16>;  // IPv4 is held in its mapped form.

  // The default is the wildcard address with port 0, [::]:0.
  Address() = default;
  Address(const Bytes& bytes, uint16_t port) : bytes_(bytes), port_(port) {}

  // Reads "10.0.0.1:6443" or "[fd00::1]:6443". Never resolves a name.
  static absl::StatusOr<Address> Parse(std::string_view text);
  // Empty unless `ip` is an IPv4 or IPv6 literal, without brackets or zone.
  static std::optional<Address> FromIp(std::string_view ip, uint16_t port);
  // Empty unless the family is AF_INET or AF_INET6.
  static std::optional<Address> FromSockaddr(const sockaddr* address);

  // Fills in `out`, and returns the length to pass to bind or connect.
  socklen_t ToSockaddr(sockaddr_storage& out) const;
  std::string ToString() const;  // In the form that Parse reads.
  std::string ip() const;        // In the form that FromIp reads.

  const Bytes& bytes() const { return bytes_; }
  // The IP address as on the wire: 4 bytes for IPv4, and 16 for IPv6.
  std::span<const uint8_t> ip_bytes() const;
  uint16_t port() const { return port_; }
  Address WithPort(uint16_t port) const;
  int family() const;  // AF_INET or AF_INET6.
  uint32_t HashOfIp() const;
  bool is_wildcard() const;
  bool is_loopback() const;
  // Whether a socket that listens on this address receives connections to `other`, provided that
  // `other` is an address of this host.
  bool Covers(const Address& other) const;
  // Whether binding this address would keep `other` from being bound.
  bool Overlaps(const Address& other) const;

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 that <=> is compared with.
  friend auto operator<=>(const Address&, const Address&) = default;

 private:
  Bytes bytes_{};
  uint16_t port_ = 0;
};

}  // namespace apilb
