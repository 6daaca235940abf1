#include "control/config/extra_ports.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "control/base/text.h"
#include "control/config/bad_flag.h"

namespace apilb {

absl::StatusOr<ExtraPort> ParseExtraPort(std::string_view text) {
  const size_t colon = text.find(':');
  const auto frontend = ParseInteger(text.substr(0, colon), 1, UINT16_MAX);
  const auto backend =
      colon == text.npos ? frontend : ParseInteger(text.substr(colon + 1), 1, UINT16_MAX);
  if (frontend.ok() && backend.ok()) {
    return ExtraPort{static_cast<uint16_t>(*frontend), static_cast<uint16_t>(*backend)};
  }
  return absl::InvalidArgumentError(
      Quoted(text) + " is not PORT or FRONTEND_PORT:BACKEND_PORT, each from 1 to 65535");
}

absl::StatusOr<std::vector<ExtraPort>> ExtraPorts(const PoolOptions& options) {
  std::vector<ExtraPort> ports;
  for (const std::string& text : options.extra_ports) {
    const absl::StatusOr<ExtraPort> port = ParseExtraPort(text);
    if (!port.ok()) return BadFlag("extra-ports", port.status().message());
    const auto earlier = std::ranges::find(ports, port->frontend, &ExtraPort::frontend);
    if (earlier == ports.end()) {
      ports.push_back(*port);
    } else if (*earlier != *port) {
      return BadFlag("extra-ports", "port ", port->frontend, " is used twice; give each its own");
    }
    if (ports.size() > kMaxExtraPorts)
      return BadFlag("extra-ports", "at most ", kMaxExtraPorts, " are allowed");
  }
  return ports;
}

std::vector<FrontendSpec> ExtraFrontends(const std::vector<FrontendSpec>& frontends,
                                         uint16_t port) {
  std::vector<FrontendSpec> extra;
  for (const FrontendSpec& frontend : frontends) {
    const Address address = frontend.address->WithPort(port);
    const auto covers_it = [&](const FrontendSpec& other) {
      return other.address->Covers(address);
    };
    if (std::ranges::any_of(extra, covers_it)) continue;
    std::erase_if(extra, [&](const FrontendSpec& other) { return address.Covers(*other.address); });
    extra.push_back({absl::StrCat(frontend.name, "+", port), address});
  }
  return extra;
}

absl::Status TakesOwnPort(const Address& port) {
  const int suggested = port.port() < 55536 ? port.port() + 10000 : port.port() - 10000;
  return BadFlag("extra-ports", "apilb would itself listen on ", port.ToString(),
                 ", which the backend on this host needs; listen on another port, as in ",
                 suggested, ":", port.port(),
                 ", or give --listen an address that the backend does not use");
}

}  // namespace apilb
