#pragma once

#include <cstddef>
#include <cstdint>

namespace apilb {

// How new connections are spread over equally good backends.
enum class Balance : uint8_t { kLeastConnections, kRoundRobin };

inline constexpr size_t kMaxBackends = 256;  // The most backends that one pool can have.

}  // namespace apilb
