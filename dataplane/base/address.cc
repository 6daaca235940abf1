#include "dataplane/base/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace apilb {
namespace {

constexpr std::array<uint8_t, 12> kMappedPrefix = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr size_t kMaxHostPortLength = 300;  // A DNS name has at most 253 characters.

absl::Status BadAddress(std::string_view text, const char* problem) {
  const std::string shown(text.substr(0, 80));
  return absl::InvalidArgumentError(absl::StrCat("\"", absl::CHexEscape(shown), "\" ", problem));
}

}  // namespace

absl::StatusOr<HostPort> SplitHostPort(std::string_view text) {
  if (text.size() > kMaxHostPortLength) return BadAddress(text, "is longer than 300 characters");
  std::string_view host = text;
  std::string_view rest;
  if (text.starts_with('[')) {
    const size_t bracket = text.find(']');
    if (bracket == std::string_view::npos) return BadAddress(text, "lacks the closing ]");
    host = text.substr(1, bracket - 1);
    rest = text.substr(bracket + 1);
  } else if (std::ranges::count(text, ':') == 1) {
    host = text.substr(0, text.find(':'));
    rest = text.substr(host.size());
  }
  const bool has_colon = host.find(':') != std::string_view::npos;
  if ((has_colon || text.starts_with('[')) && !(has_colon && Address::FromIp(host, 0))) {
    return BadAddress(text, "is not HOST[:PORT] or an IPv6 address such as [fd00::1]:6443");
  }
  if (rest.empty()) return HostPort{std::string(host), std::nullopt};

  uint16_t port = 0;
  const char* end = rest.data() + rest.size();
  const auto [stop, error] = std::from_chars(rest.data() + 1, end, port);
  if (rest[0] != ':' || error != std::errc() || stop != end) {
    return BadAddress(text, "has a bad port: write a number up to 65535 after the colon");
  }
  return HostPort{std::string(host), port};
}

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  const absl::StatusOr<HostPort> parts = SplitHostPort(text);
  if (!parts.ok()) return parts.status();
  if (!parts->port) return BadAddress(text, "has no port");
  const std::optional<Address> address = FromIp(parts->host, *parts->port);
  if (!address) return BadAddress(text, "is not an IP address");
  return *address;
}

std::optional<Address> Address::FromIp(std::string_view ip, uint16_t port) {
  if (ip.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string text(ip);
  Address address;
  address.port_ = port;
  if (inet_pton(AF_INET6, text.c_str(), address.bytes_.data()) == 1) return address;
  std::ranges::copy(kMappedPrefix, address.bytes_.begin());
  if (inet_pton(AF_INET, text.c_str(), &address.bytes_[kMappedPrefix.size()]) == 1) return address;
  return std::nullopt;
}

std::optional<Address> Address::FromSockaddr(const sockaddr* address) {
  Address result;
  if (address->sa_family == AF_INET) {
    sockaddr_in v4;
    std::memcpy(&v4, address, sizeof v4);
    std::ranges::copy(kMappedPrefix, result.bytes_.begin());
    std::memcpy(&result.bytes_[kMappedPrefix.size()], &v4.sin_addr, sizeof v4.sin_addr);
    result.port_ = ntohs(v4.sin_port);
    return result;
  }
  if (address->sa_family == AF_INET6) {
    sockaddr_in6 v6;
    std::memcpy(&v6, address, sizeof v6);
    std::memcpy(result.bytes_.data(), &v6.sin6_addr, sizeof v6.sin6_addr);
    result.port_ = ntohs(v6.sin6_port);
    return result;
  }
  return std::nullopt;
}

socklen_t Address::ToSockaddr(sockaddr_storage& out) const {
  if (family() == AF_INET) {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port_)};
    std::memcpy(&v4.sin_addr, &bytes_[kMappedPrefix.size()], sizeof v4.sin_addr);
    std::memcpy(&out, &v4, sizeof v4);
    return sizeof v4;
  }
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port_)};
  std::memcpy(&v6.sin6_addr, bytes_.data(), sizeof v6.sin6_addr);
  std::memcpy(&out, &v6, sizeof v6);
  return sizeof v6;
}

std::string Address::ToString() const {
  return family() == AF_INET ? absl::StrCat(ip(), ":", port_)
                             : absl::StrCat("[", ip(), "]:", port_);
}

std::span<const uint8_t> Address::ip_bytes() const {
  return std::span(bytes_).subspan(family() == AF_INET ? kMappedPrefix.size() : 0);
}

std::string Address::ip() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(family(), ip_bytes().data(), text.data(), text.size());
}

Address Address::WithPort(uint16_t port) const {
  Address result = *this;
  result.port_ = port;
  return result;
}

int Address::family() const {
  return std::equal(kMappedPrefix.begin(), kMappedPrefix.end(), bytes_.begin()) ? AF_INET
                                                                                : AF_INET6;
}

bool Address::is_wildcard() const {
  return std::ranges::all_of(ip_bytes(), [](uint8_t byte) { return byte == 0; });
}

bool Address::is_loopback() const {
  if (family() == AF_INET) return bytes_[kMappedPrefix.size()] == IN_LOOPBACKNET;
  return std::memcmp(bytes_.data(), &in6addr_loopback, bytes_.size()) == 0;
}

// Addresses that differ only in their last six bits differ in those of the hash too.
uint32_t Address::HashOfIp() const {
  uint32_t hash = 0;
  for (const uint8_t byte : bytes_) hash = hash * 31 + byte;
  return hash;
}

bool Address::Covers(const Address& other) const {
  if (!is_wildcard()) return *this == other;
  return port_ == other.port_ && (family() == AF_INET6 || other.family() == AF_INET);
}

bool Address::Overlaps(const Address& other) const {
  return port_ != 0 && (Covers(other) || other.Covers(*this));
}

}  // namespace apilb
