#include "control/specs.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "control/base/text.h"

namespace apilb {
namespace {

constexpr size_t kMaxDnsName = 253;
constexpr size_t kMaxDnsLabel = 63;
constexpr size_t kMaxFrontendName = 63;
constexpr uint16_t kHttpsPort = 443;

absl::Status NotA(std::string_view kind, std::string_view text, std::string_view why) {
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(text), " is not ", std::string(kind), ": ", Printable(why)));
}

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; }

// A resolver would read 10.1 or 0x7f.1 as an address, so a mistyped address must not pass as a
// name. No top-level domain is a number.
bool LooksLikeNumber(const std::string& label) {
  return std::ranges::all_of(label, absl::ascii_isdigit) || label.starts_with("0x");
}

absl::Status CheckDnsName(std::string name) {
  if (name.ends_with('.')) name.pop_back();
  if (name.size() > kMaxDnsName) {
    return absl::InvalidArgumentError("a name has at most 253 characters");
  }
  const std::vector<std::string> labels = absl::StrSplit(name, '.');
  for (const std::string& label : labels) {
    if (label.empty() || label.size() > kMaxDnsLabel || label.starts_with('-') ||
        !std::ranges::all_of(label, IsWordCharacter)) {
      return absl::InvalidArgumentError("write HOST[:PORT], [V6]:PORT or https://HOST:PORT");
    }
  }
  if (LooksLikeNumber(labels.back())) {
    return absl::InvalidArgumentError("an IPv4 address is four numbers from 0 to 255");
  }
  return absl::OkStatus();
}

absl::StatusOr<BackendSpec> ReadBackend(std::string text, uint16_t default_port) {
  absl::AsciiStrToLower(&text);
  if (constexpr std::string_view kScheme = "https://"; text.starts_with(kScheme)) {
    text.erase(0, kScheme.size());
    if (text.ends_with('/')) text.pop_back();
    default_port = kHttpsPort;
  }
  if (absl::StrContains(text, "://")) {
    return absl::InvalidArgumentError("a URL must start with https://; or write HOST:PORT");
  }
  if (absl::StrContains(text, '/')) return absl::InvalidArgumentError("leave out the path");
  absl::StatusOr<HostPort> parts = SplitHostPort(text);
  if (!parts.ok()) return parts.status();
  if (parts->host.empty()) return absl::InvalidArgumentError("it has no host");

  BackendSpec spec{.host = parts->host, .port = parts->port.value_or(default_port)};
  if (spec.port == 0) return absl::InvalidArgumentError("the port must be from 1 to 65535");
  if (const std::optional<Address> address = spec.address()) {
    if (address->is_wildcard()) return absl::InvalidArgumentError("name one host, not all");
    spec.host = address->ip();
  } else if (absl::Status status = CheckDnsName(spec.host); !status.ok()) {
    return status;
  }
  return spec;
}

absl::StatusOr<FrontendSpec> ReadFrontend(std::string text, uint16_t default_port) {
  FrontendSpec spec;
  if (const size_t equals = text.find('='); equals != std::string::npos) {
    spec.name = text.substr(0, equals);
    text.erase(0, equals + 1);
    if (spec.name.empty() || spec.name.size() > kMaxFrontendName ||
        !std::ranges::all_of(spec.name, IsWordCharacter)) {
      return absl::InvalidArgumentError("a name is 1 to 63 letters, digits, '-' and '_'");
    }
  }
  absl::AsciiStrToLower(&text);
  if (text == "systemd") {
    if (!spec.name.empty()) return spec;
    return absl::InvalidArgumentError("write NAME=systemd, with the socket's FileDescriptorName");
  }
  if (!text.empty() && std::ranges::all_of(text, absl::ascii_isdigit)) {
    return absl::InvalidArgumentError("a port needs a colon in front");
  }
  absl::StatusOr<HostPort> parts = text.empty() ? HostPort{} : SplitHostPort(text);
  if (!parts.ok()) return parts.status();
  if (parts->host.empty() || parts->host == "*") parts->host = "::";
  if (parts->host == "localhost") parts->host = "127.0.0.1";
  spec.address = Address::FromIp(parts->host, parts->port.value_or(default_port));
  if (!spec.address) {
    return absl::InvalidArgumentError("the host must be an IP address, or empty for all of them");
  }
  return spec;
}

std::string Trimmed(std::string_view text) {
  std::string result(text);
  absl::StripAsciiWhitespace(&result);
  return result;
}

}  // namespace

std::string BackendSpec::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

absl::StatusOr<BackendSpec> ParseBackendSpec(std::string_view text, uint16_t default_port) {
  absl::StatusOr<BackendSpec> spec = ReadBackend(Trimmed(text), default_port);
  if (spec.ok()) return spec;
  return NotA("a backend", text, std::string(spec.status().message()));
}

absl::StatusOr<FrontendSpec> ParseFrontendSpec(std::string_view text, uint16_t default_port) {
  absl::StatusOr<FrontendSpec> spec = ReadFrontend(Trimmed(text), default_port);
  if (spec.ok()) return spec;
  return NotA("an address to listen on", text, std::string(spec.status().message()));
}

absl::StatusOr<Duration> ParseDuration(std::string_view text) {
  absl::Duration duration;
  const std::string clean = absl::AsciiStrToLower(Trimmed(text));
  if (absl::StrContains(clean, '\0') || !absl::ParseDuration(clean, &duration)) {
    return NotA("a duration", text, "write a number with its unit, such as 500ms, 10s or 1h30m");
  }
  if (duration < absl::ZeroDuration() || duration > absl::FromChrono(kMaxDuration)) {
    return NotA("in range", text, "a duration is from 0 to " + FormatDuration(kMaxDuration));
  }
  return absl::ToChronoNanoseconds(duration);
}

std::string FormatDuration(Duration duration) {
  return absl::FormatDuration(absl::FromChrono(duration));
}

absl::StatusOr<int64_t> ParseInteger(std::string_view text, int64_t least, int64_t most) {
  const std::string clean = Trimmed(text);
  const char* end = clean.data() + clean.size();
  int64_t number = 0;
  const auto [rest, error] = std::from_chars(clean.data(), end, number);
  if (error == std::errc() && rest == end && number >= least && number <= most) return number;
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(text), " is not a whole number from ", least, " to ", most));
}

}  // namespace apilb
