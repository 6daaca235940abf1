#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "dataplane/base/clock.h"
#include "dataplane/kernel/kernel.h"

namespace apilb {

// One worker's pipes, for splicing. A flow borrows one for a single move, and keeps it only while
// its sink has no room for the rest. Pipes are opened on demand and closed when nobody needs them.
class PipePool {
 public:
  using Id = uint8_t;
  static constexpr Id kNone = UINT8_MAX;

  struct Entry {
    Pipe pipe;
    size_t held = 0;  // Bytes in it.
  };

  // `limit` is below kNone.
  PipePool(Kernel& kernel, uint32_t limit, size_t capacity);
  PipePool(const PipePool&) = delete;
  PipePool& operator=(const PipePool&) = delete;
  ~PipePool();

  // Returns an empty pipe, or kNone.
  Id Take(Time now);
  Entry& operator[](Id id) { return entries_[id]; }
  // Bytes that the pipe still holds are thrown away.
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
  Time retry_at_ = kLongAgo;  // After the kernel has refused a pipe.
};

}  // namespace apilb
