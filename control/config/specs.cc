#include "control/specs.h"

#include <algorithm>
#include <charconv>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "control/base/result.h"
#include "control/base/text.h"

namespace apilb {
namespace {

constexpr size_t kMaxDnsName = 253;
constexpr size_t kMaxDnsLabel = 63;
constexpr size_t kMaxFrontendName = 63;
constexpr size_t kMaxDurationText = 100;
constexpr uint16_t kHttpsPort = 443;

absl::Status NotA(std::string_view kind, std::string_view text, std::string_view why) {
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(text), " is not ", std::string(kind), ": ", Printable(why)));
}

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; }

bool IsDecimal(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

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

// Refuses a name that is more likely a range or a mistyped address, such as 192.0.2.11-13 or
// 192.0.2.x. Every real domain has a letter in it, and none is three numbers and one more label.
absl::Status CheckNameIsNoAddress(const std::string& name) {
  const std::vector<std::string> labels = absl::StrSplit(name, '.', absl::SkipEmpty());
  const bool has_no_letter = labels.size() > 1 && std::ranges::none_of(name, absl::ascii_isalpha);
  const bool starts_as_address =
      labels.size() == 4 && std::all_of(labels.begin(), labels.end() - 1, IsDecimal);
  if (!has_no_letter && !starts_as_address) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "an IPv4 address is four numbers from 0 to 255, and there are no ranges; list each address, "
      "as in 192.0.2.11,192.0.2.12");
}

// Refuses an IPv6 address without brackets whose last group could also be a port.
absl::Status CheckLastGroupIsNoPort(const std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == text.npos || !Address::FromIp(text, 0)) return absl::OkStatus();
  const std::string host = text.substr(0, colon), port = text.substr(colon + 1);
  if (!IsDecimal(port) || !Address::FromIp(host, 0)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("it is ambiguous; write [", host, "]:", port,
                                                 " for a port, or [", text, "] for an address"));
}

// Returns the text that follows "https://", or all of it if it is no URL.
std::string WithoutHttps(std::string text) {
  constexpr std::string_view kScheme = "https://";
  if (!text.starts_with(kScheme)) return text;
  if (text.size() > kScheme.size() && text.ends_with('/')) text.pop_back();
  return text.substr(kScheme.size());
}

// Reads a backend from `written`, which must be in lower case.
absl::StatusOr<BackendSpec> ReadBackend(const std::string& written, uint16_t default_port) {
  const std::string text = WithoutHttps(written);
  if (text != written) default_port = kHttpsPort;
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

absl::StatusOr<BackendSpec> ReadUnambiguousBackend(const std::string& text, uint16_t default_port) {
  APILB_ASSIGN_OR_RETURN(BackendSpec spec, ReadBackend(text, default_port));
  APILB_RETURN_IF_ERROR(spec.address() ? CheckLastGroupIsNoPort(WithoutHttps(text))
                                       : CheckNameIsNoAddress(spec.host));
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
  if (IsDecimal(text)) {
    // A lone 0 could mean "off", or 0.0.0.0, as well as any free port.
    if (text.find_first_not_of('0') == text.npos) {
      return absl::InvalidArgumentError("write :0 for any free port, or nothing for no port");
    }
    text.insert(text.begin(), ':');
  }
  APILB_RETURN_IF_ERROR(CheckLastGroupIsNoPort(text));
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

// Returns the length of the unit that `word` names. The word is in lower case.
std::optional<absl::Duration> DurationUnit(const std::string& word) {
  const std::pair<const char*, absl::Duration> units[] = {
      {"ns", absl::Nanoseconds(1)},
      {"us", absl::Microseconds(1)},
      {"ms msec msecs millisecond milliseconds", absl::Milliseconds(1)},
      {"s sec secs second seconds", absl::Seconds(1)},
      {"m min mins minute minutes", absl::Minutes(1)},
      {"h hr hrs hour hours", absl::Hours(1)},
      {"d day days", absl::Hours(24)}};
  for (const auto& [names, length] : units) {
    for (const absl::string_view name : absl::StrSplit(names, ' ')) {
      if (name == word) return length;
    }
  }
  return std::nullopt;
}

// Adds up numbers that each have a unit, as in "1h30m" or "1 hour 30 min".
std::optional<absl::Duration> SumOfDurations(std::string_view text) {
  const auto take = [&text](std::string_view characters) {
    std::string taken(text.substr(0, text.find_first_not_of(characters)));
    text.remove_prefix(taken.size());
    while (text.starts_with(' ')) text.remove_prefix(1);
    return taken;
  };
  absl::Duration sum;
  do {
    absl::Duration seconds;
    if (!absl::ParseDuration(take("0123456789.") + "s", &seconds)) return std::nullopt;
    const std::optional<absl::Duration> unit = DurationUnit(take("abcdefghijklmnopqrstuvwxyz"));
    if (!unit) return std::nullopt;
    // Whole factors keep the result exact.
    const absl::Duration second = absl::Seconds(1);
    sum += *unit < second ? seconds / (second / *unit) : seconds * (*unit / second);
  } while (!text.empty());
  return sum;
}

}  // namespace

std::string BackendSpec::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

absl::StatusOr<BackendSpec> ParseBackendSpec(std::string_view text, uint16_t default_port) {
  absl::StatusOr<BackendSpec> spec =
      ReadUnambiguousBackend(absl::AsciiStrToLower(Trimmed(text)), default_port);
  if (spec.ok()) return spec;
  return NotA("a backend", text, std::string(spec.status().message()));
}

absl::StatusOr<BackendSpec> ParseLiteralBackendSpec(std::string_view text, uint16_t default_port) {
  absl::StatusOr<BackendSpec> spec =
      ReadBackend(absl::AsciiStrToLower(Trimmed(text)), default_port);
  if (spec.ok()) return spec;
  return NotA("a backend", text, std::string(spec.status().message()));
}

absl::StatusOr<FrontendSpec> ParseFrontendSpec(std::string_view text, uint16_t default_port) {
  absl::StatusOr<FrontendSpec> spec = ReadFrontend(Trimmed(text), default_port);
  if (spec.ok()) return spec;
  return NotA("an address to listen on", text, std::string(spec.status().message()));
}

absl::StatusOr<Duration> ParseDuration(std::string_view text) {
  std::string clean = absl::AsciiStrToLower(Trimmed(text));
  if (clean.starts_with('+')) clean.erase(0, 1);
  if (clean == "0") return Duration::zero();
  const bool negative = clean.starts_with('-');
  const std::optional<absl::Duration> duration =
      clean.size() > kMaxDurationText ? std::nullopt
                                      : SumOfDurations(clean.substr(negative ? 1 : 0));
  if (!duration) {
    return NotA("a duration", text, "write a number with its unit, such as 500ms, 10s or 1h30m");
  }
  if (negative || *duration > absl::FromChrono(kMaxDuration)) {
    return NotA("in range", text, "a duration is from 0 to " + FormatDuration(kMaxDuration));
  }
  return absl::ToChronoNanoseconds(*duration);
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
