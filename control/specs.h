// Reads backends, frontends and durations as people write them. Errors quote the text and say what
// was expected.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"

namespace apilb {

// A backend before its name is resolved. Two spellings of one backend compare equal.
struct BackendSpec {
  std::string host;  // A canonical IP literal without brackets, or a lower-case DNS name.
  uint16_t port = 0;

  // Empty for a name.
  std::optional<Address> address() const { return Address::FromIp(host, port); }
  std::string ToString() const;  // "HOST:PORT" or "[V6]:PORT"

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 that <=> is compared with.
  friend auto operator<=>(const BackendSpec&, const BackendSpec&) = default;
};

// Reads HOST[:PORT], [V6][:PORT], V6 or https://HOST[:PORT][/]. Without a port, a URL has 443 as
// it does in a kubeconfig, and the others have `default_port`. It refuses text that a person could
// have meant in another way, such as fd00::20:6443 and 192.0.2.11-13.
absl::StatusOr<BackendSpec> ParseBackendSpec(std::string_view text, uint16_t default_port);

// Like ParseBackendSpec, but takes such text as an address or a name. It is for what apilb itself
// has stored, and for values that cannot have a port.
absl::StatusOr<BackendSpec> ParseLiteralBackendSpec(std::string_view text, uint16_t default_port);

struct FrontendSpec {
  std::string name;  // Empty if none was written.
  // Empty for NAME=systemd, whose sockets are inherited. Port 0 lets the kernel choose.
  std::optional<Address> address;

  friend bool operator==(const FrontendSpec&, const FrontendSpec&) = default;
};

// Reads [NAME=][HOST][:PORT], [NAME=]PORT or NAME=systemd. HOST is an IP address or localhost, and
// no host means [::].
absl::StatusOr<FrontendSpec> ParseFrontendSpec(std::string_view text, uint16_t default_port);

inline constexpr Duration kMaxDuration = std::chrono::hours(24 * 30);

// Reads "0", "250ms", "1.5s", "1h30m" or "5 min", up to kMaxDuration. Only 0 needs no unit.
absl::StatusOr<Duration> ParseDuration(std::string_view text);
std::string FormatDuration(Duration duration);  // As ParseDuration reads it.

// Reads a decimal number from `least` to `most`.
absl::StatusOr<int64_t> ParseInteger(std::string_view text, int64_t least, int64_t most);

}  // namespace apilb
