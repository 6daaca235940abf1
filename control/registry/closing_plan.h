#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "dataplane/base/clock.h"
#include "dataplane/shared/reasons.h"

namespace apilb {

// Brings a backend from `initial` connections down to `keep`, evenly from `start` to `end`.
// Connections that end by themselves count toward it.
struct CloseSchedule {
  // How many may still be open.
  uint32_t Allowed(Time now) const;
  // When to look again.
  Time NextStep(Time now) const;

  Time start;
  Time end;
  uint32_t initial = 0;
  uint32_t keep = 0;
  uint32_t closed = 0;

  friend bool operator==(const CloseSchedule&, const CloseSchedule&) = default;
};

// The closes that are planned for one backend. It does no I/O and reads no clock.
struct ClosingPlan {
  // The most that one Run closes, so that its caller stays responsive.
  static constexpr uint32_t kSlice = 512;
  // Closes up to `count` connections, and returns how many it did.
  using Cut = std::function<size_t(size_t count, CloseReason reason)>;

  // Closes what is due of the `open` connections, and returns when to run again.
  Time Run(uint32_t open, Time now, const Cut& cut);
  // How many of the `open` connections it is going to close.
  uint32_t Pending(uint32_t open) const;

  bool evict = false;
  bool remove = false;
  std::optional<CloseSchedule> drain;
  std::optional<CloseSchedule> move_off;
  std::optional<CloseSchedule> rebalance;  // Never closes more than it planned, and ends by itself.
  std::optional<CloseSchedule> fleet_drain;  // Apart from `drain`, since either may be withdrawn.

  friend bool operator==(const ClosingPlan&, const ClosingPlan&) = default;
};

}  // namespace apilb
