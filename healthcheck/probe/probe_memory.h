#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "dataplane/base/clock.h"

namespace apilb {

// The step at which a new connection hangs.
enum class Stall : uint8_t { kNone, kConnect, kHandshake };

inline constexpr auto kStallNames =
    std::to_array<std::string_view>({"none", "connect", "handshake"});
static_assert(kStallNames.size() == static_cast<size_t>(Stall::kHandshake) + 1);

constexpr const auto& NamesOf(Stall /*any*/) { return kStallNames; }

// What an extra port has shown of its protocol. The kinds of TLS come last.
enum class PortProtocol : uint8_t {
  kUnknown,
  kPlain,        // It answered a ClientHello with something other than TLS.
  kTls,          // It completes the handshake of a client without a certificate.
  kMutualTls,    // It demands a client certificate.
  kRefusingTls,  // It speaks TLS, but refuses the probe's handshake for another reason.
};

inline constexpr auto kPortProtocolNames =
    std::to_array<std::string_view>({"unknown", "plain", "tls", "mutual-tls", "refusing-tls"});
static_assert(kPortProtocolNames.size() == static_cast<size_t>(PortProtocol::kRefusingTls) + 1);

constexpr const auto& NamesOf(PortProtocol /*any*/) { return kPortProtocolNames; }

// What the probes of a backend must remember across a reload, which closes their sockets.
struct ProbeMemory {
  // How long the backend has been silent, even if that is too short for a verdict.
  Duration silence{};
  Duration handshake_time{};  // How long the last successful handshake took.
  // Where new connections hung while the kept connection was still answered.
  Stall stall = Stall::kNone;
  PortProtocol protocol = PortProtocol::kUnknown;  // Only for an extra port.

  friend bool operator==(const ProbeMemory&, const ProbeMemory&) = default;
};

}  // namespace apilb
