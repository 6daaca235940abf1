#pragma once

#include <cstddef>

namespace apilb {

// How badly the fake kernel and its network behave. The defaults are a quiet loopback.
struct Faults {
  // Percentages of what the seam permits and a caller must not even notice.
  int lag = 0;           // Bytes, a FIN or a reset stay in flight for now.
  int short_io = 0;      // A read or a write moves less than it could.
  int spurious = 0;      // kReadable or kWritable completes for no reason.
  int late_cancel = 0;   // A cancelled request goes on, and may deliver a burst.
  int late_close = 0;    // A descriptor stays open until the next Wait.
  int eager = 0;         // Requests make progress between two calls, not only in Wait.
  int no_buffers = 0;    // A receive finds the pool empty and waits for a later turn.
  int no_pipe = 0;       // OpenPipe fails.
  int lasting = 0;       // Received bytes stay valid for the turn, so they are sent in a batch.
  int accept_ends = 0;   // A kAccept ends with an error.
  int slow_connect = 0;  // Connect takes 3 ms.
  int no_ports = 0;      // Connect finds no local port.

  // Limits. Those of a socket are fixed when it is made.
  size_t send_capacity = size_t{64} * 1024;
  size_t receive_capacity = size_t{64} * 1024;
  size_t buffer_size = 4096;      // The most bytes in one completion.
  size_t burst = 16;              // The most completions of one request at a time.
  size_t completion_queue = 256;  // The most completions of one Wait.
  size_t accept_queue = 4096;     // When it is full, a connect tries again a second later.
  size_t descriptors = 4096;
};

}  // namespace apilb
