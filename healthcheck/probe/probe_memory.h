#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "dataplane/base/clock.h"

namespace apilb {

// The step at which a new connection gets no further.
enum class Stall : uint8_t { kNone, kConnect, kHandshake };

inline constexpr auto kStallNames =
    std::to_array<std::string_view>({"none", "connect", "handshake"});
static_assert(kStallNames.size() == static_cast<size_t>(Stall::kHandshake) + 1);

constexpr const auto& NamesOf(Stall /*any*/) { return kStallNames; }

// What the probes of a backend need in order to go on after a reload, which closes their sockets.
struct ProbeMemory {
  Duration silence{};          // So far, even if it is too short for a verdict.
  Duration handshake_time{};   // Of the last one that worked.
  Stall stall = Stall::kNone;  // Of new connections, while the kept one was answered.

  friend bool operator==(const ProbeMemory&, const ProbeMemory&) = default;
};

}  // namespace apilb
