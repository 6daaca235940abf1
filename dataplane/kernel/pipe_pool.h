#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "dataplane/base/clock.h"
#include "dataplane/kernel/kernel.h"

namespace apilb {

// The pipes that one worker uses for splice(2). Only that worker's thread uses the pool. A flow
// borrows a pipe to move one chunk between two sockets, and keeps it only while the receiving
// socket has no room for the rest. Pipes are opened on demand, and closed when they go unused.
class PipePool {
 public:
  using Id = uint8_t;
  static constexpr Id kNone = UINT8_MAX;

  struct Entry {
    Pipe pipe;
    size_t held = 0;  // How many bytes are in the pipe.
  };

  // At most `limit` pipes are open at once, and `limit` must be below kNone. `capacity` is the size
  // of each in bytes.
  PipePool(Kernel& kernel, uint32_t limit, size_t capacity);
  PipePool(const PipePool&) = delete;
  PipePool& operator=(const PipePool&) = delete;
  ~PipePool();

  // Lends an empty pipe, or returns kNone if none can be had.
  Id Take(Time now);
  Entry& operator[](Id id) { return entries_[id]; }
  // Gives a pipe back. Any bytes that it still holds are thrown away.
  void Return(Id id);
  // Closes the free pipes, unless one was taken in the last few seconds.
  void Trim(Time now);

  size_t taken() const { return entries_.size() - free_.size() - unopened_.size(); }

 private:
  void Close(Id id);

  Kernel& kernel_;
  const size_t capacity_;
  std::vector<Entry> entries_;
  std::vector<Id> free_;
  std::vector<Id> unopened_;
  Time taken_at_ = kLongAgo;
  Time retry_at_ = kLongAgo;  // When to try again after the kernel has refused a pipe.
};

}  // namespace apilb
