#include "dataplane/wire/proxy_header.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <vector>

#include "absl/strings/str_split.h"

namespace apilb {
namespace {

using ProxyKind = ProxyReading::Kind;

constexpr std::string_view kTextSignature = "PROXY ";
constexpr size_t kLongestTextHeader = 107;

constexpr std::string_view kBinarySignature("\r\n\r\n\0\r\nQUIT\n", 12);
constexpr size_t kBinaryPreamble = 16;  // The signature, the command, the family and a length.
constexpr char kCommandLocal = 0x20;
constexpr char kCommandProxy = 0x21;
constexpr char kUnspecified = 0x00;
constexpr char kTcpOverIpv4 = 0x11;
constexpr char kTcpOverIpv6 = 0x21;

bool MayBeginWith(std::string_view bytes, std::string_view signature) {
  return signature.starts_with(bytes.substr(0, signature.size()));
}

std::optional<Address> ReadTextAddress(std::string_view ip, std::string_view digits, bool is_v6) {
  uint16_t port = 0;
  const auto [stop, error] = std::from_chars(digits.begin(), digits.end(), port);
  const bool padded = digits.size() > 1 && digits[0] == '0';
  if (error != std::errc() || stop != digits.end() || padded) return std::nullopt;
  if ((ip.find(':') != ip.npos) != is_v6) return std::nullopt;
  return Address::FromIp(ip, port);
}

ProxyReading ReadTextHeader(std::string_view bytes) {
  const size_t end = bytes.substr(0, kLongestTextHeader).find('\n');
  if (end == bytes.npos) {
    return {bytes.size() < kLongestTextHeader ? ProxyKind::kPartial : ProxyKind::kTooLong};
  }
  if (bytes[end - 1] != '\r') return {ProxyKind::kInvalid};
  const std::vector<std::string> words = absl::StrSplit(std::string(bytes.substr(0, end - 1)), ' ');
  if (words[1] == "UNKNOWN") return {ProxyKind::kWhole, end + 1};
  const bool is_v6 = words[1] == "TCP6";
  if (words.size() != 6 || (!is_v6 && words[1] != "TCP4")) return {ProxyKind::kInvalid};
  const std::optional<Address> source = ReadTextAddress(words[2], words[4], is_v6);
  const std::optional<Address> destination = ReadTextAddress(words[3], words[5], is_v6);
  if (!source || !destination) return {ProxyKind::kInvalid};
  return {ProxyKind::kWhole, end + 1, {*source, *destination}};
}

uint16_t ReadTwoBytes(std::string_view bytes) {
  return static_cast<uint8_t>(bytes[0]) << 8 | static_cast<uint8_t>(bytes[1]);
}

void AppendTwoBytes(uint16_t number, std::string& bytes) {
  bytes += {static_cast<char>(number >> 8), static_cast<char>(number)};
}

Address ReadBinaryAddress(std::string_view ip, std::string_view port) {
  Address::Bytes bytes{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  std::ranges::copy(ip, bytes.end() - ip.size());
  return {bytes, ReadTwoBytes(port)};
}

// Datagrams and Unix sockets, which a receiver may treat as unspecified.
bool IsOtherFamily(char family) {
  return family == kUnspecified || family == 0x12 || family == 0x22 || family == 0x31 ||
         family == 0x32;
}

ProxyReading ReadBinaryHeader(std::string_view bytes) {
  if (bytes.size() < kBinaryPreamble) return {};
  const char command = bytes[12], family = bytes[13];
  const size_t size = kBinaryPreamble + ReadTwoBytes(bytes.substr(14));
  if (command != kCommandLocal && command != kCommandProxy) return {ProxyKind::kInvalid};
  if (size > kMaxProxyHeader) return {ProxyKind::kTooLong};
  const bool tells = command == kCommandProxy && !IsOtherFamily(family);
  const size_t width = family == kTcpOverIpv4 ? 4 : 16;
  if (tells && ((family != kTcpOverIpv4 && family != kTcpOverIpv6) ||
                size < kBinaryPreamble + 2 * width + 4)) {
    return {ProxyKind::kInvalid};
  }
  if (bytes.size() < size) return {};
  if (!tells) return {ProxyKind::kWhole, size, {.local = command == kCommandLocal}};
  const std::string_view ips = bytes.substr(kBinaryPreamble), ports = ips.substr(2 * width);
  return {ProxyKind::kWhole,
          size,
          {ReadBinaryAddress(ips.substr(0, width), ports),
           ReadBinaryAddress(ips.substr(width, width), ports.substr(2))}};
}

}  // namespace

ProxyReading ReadProxyHeader(std::string_view bytes) {
  if (MayBeginWith(bytes, kBinarySignature)) return ReadBinaryHeader(bytes);
  if (MayBeginWith(bytes, kTextSignature)) return ReadTextHeader(bytes);
  return {ProxyKind::kInvalid};
}

std::string WriteProxyHeader(const ProxyHeader& header) {
  const bool tells = !header.local && header.source != Address();
  const bool is_v4 = header.source.family() == AF_INET && header.destination.family() == AF_INET;
  const int width = is_v4 ? 4 : 16;
  std::string bytes(kBinarySignature);
  bytes += header.local ? kCommandLocal : kCommandProxy;
  bytes += !tells ? kUnspecified : is_v4 ? kTcpOverIpv4 : kTcpOverIpv6;
  AppendTwoBytes(tells ? 2 * width + 4 : 0, bytes);
  if (!tells) return bytes;
  for (const Address* each : {&header.source, &header.destination}) {
    bytes.append(each->bytes().end() - width, each->bytes().end());
  }
  AppendTwoBytes(header.source.port(), bytes);
  AppendTwoBytes(header.destination.port(), bytes);
  return bytes;
}

}  // namespace apilb
