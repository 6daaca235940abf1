// Finds the end of a TLS client's first flight, the only bytes that are safe to send twice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace apilb {

// The longest ClientHello that is replayed: 16 KiB, and the header of the record that holds it.
inline constexpr size_t kMaxClientHello = 16 * 1024 + 5;

enum class FirstFlight : uint8_t {
  kPartial,      // Nothing yet, or the start of what may become a ClientHello.
  kClientHello,  // Exactly one ClientHello, in one or more handshake records.
  kOther,        // Anything else, such as a ClientHello that is too long or has bytes after it.
};

// `bytes` is everything that a client has sent. More bytes never turn kOther into something else.
FirstFlight ClassifyFirstFlight(std::string_view bytes);

}  // namespace apilb
