#pragma once

#include <array>
#include <string_view>
#include <utility>

namespace apilb {

// Optimisations that each have a fallback. One is used if it is on here and works when tried. A new
// kernel never needs a fallback, so tests reach them by turning these off.
struct FastPaths {
  // Of the io_uring engine.
  bool defer_taskrun = true;      // The kernel does the ring's work only when the worker asks.
  bool registered_ring = true;    // Entering the ring skips a descriptor look-up.
  bool multishot_accept = true;   // Else poll, then accept(2).
  bool multishot_receive = true;  // With a ring of shared buffers. Else poll, then recv(2).
  bool receive_cap = true;        // A multishot receive ends after a set number of bytes.
  bool batch_send = true;         // A turn's sends share a system call.
  bool no_iowait = true;          // An idle worker does not show as iowait.
  // Of both engines.
  bool splice = true;      // Bulk flows go through a pipe. Else through one reused buffer.
  bool gather = true;      // Streams and fan-outs move in batches, not at each write.
  bool port_range = true;  // Local ports are cheap to find, and some are kept in reserve.

  friend bool operator==(const FastPaths&, const FastPaths&) = default;
};

inline constexpr auto kFastPathNames =
    std::to_array<std::pair<std::string_view, bool FastPaths::*>>({
        {"defer-taskrun", &FastPaths::defer_taskrun},
        {"registered-ring", &FastPaths::registered_ring},
        {"multishot-accept", &FastPaths::multishot_accept},
        {"multishot-receive", &FastPaths::multishot_receive},
        {"receive-cap", &FastPaths::receive_cap},
        {"batch-send", &FastPaths::batch_send},
        {"no-iowait", &FastPaths::no_iowait},
        {"splice", &FastPaths::splice},
        {"gather", &FastPaths::gather},
        {"port-range", &FastPaths::port_range},
    });

}  // namespace apilb
