#pragma once

#include <liburing.h>

#include <span>

#include "dataplane/kernel/kernel.h"

namespace apilb {

// A small io_uring that makes many non-blocking sends in one system call. It is a ring of its own
// so that the results never queue behind other completions, or overflow. It belongs to the thread
// that opens it.
class SendRing {
 public:
  SendRing() = default;
  SendRing(const SendRing&) = delete;
  SendRing& operator=(const SendRing&) = delete;
  ~SendRing();

  // Returns whether it works. `flags` are those of io_uring_setup.
  bool Open(unsigned flags);
  // Sets each result to what send(2) would have returned, or to -errno.
  void Send(std::span<Outgoing> batch);

 private:
  io_uring ring_{};
  bool open_ = false;
};

}  // namespace apilb
