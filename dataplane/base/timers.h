#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "dataplane/base/clock.h"

namespace apilb {

// A worker's timers: at most one deadline for each slot number, kept in a binary heap. Only one
// thread may use it.
class Timers {
 public:
  // Sets a slot's deadline, unless the slot has an earlier one already. Waking early is harmless,
  // and cheaper than moving a deadline for every message.
  void Lower(uint32_t slot, Time deadline);
  void Clear(uint32_t slot);

  Time next() const { return heap_.empty() ? kNever : heap_[0].deadline; }
  // Clears and returns a slot whose deadline has come.
  std::optional<uint32_t> TakeDue(Time now);

 private:
  static constexpr uint32_t kUnset = UINT32_MAX;

  struct Timer {
    Time deadline;
    uint32_t slot;
  };

  void Place(uint32_t hole, Timer timer);

  std::vector<Timer> heap_;
  std::vector<uint32_t> positions_;  // For each slot, its index in `heap_`, or kUnset.
};

}  // namespace apilb
