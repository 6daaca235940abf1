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
  // How many connections may still be open at `now`.
  uint32_t Allowed(Time now) const;
  // When Allowed should next be checked.
  Time NextStep(Time now) const;

  Time start;
  Time end;
  uint32_t initial = 0;
  uint32_t keep = 0;
  uint32_t closed = 0;  // How many have been closed so far. Only a rebalance counts this.

  friend bool operator==(const CloseSchedule&, const CloseSchedule&) = default;
};

// The closes that are planned for one backend. It does no I/O and reads no clock.
struct ClosingPlan {
  // The most connections that one Run closes, so that its caller stays responsive.
  static constexpr uint32_t kSlice = 512;
  // Closes up to `count` connections, and returns how many it did.
  using Cut = std::function<size_t(size_t count, CloseReason reason)>;

  // Closes what is due of the `open` connections, and returns when to run again.
  Time Run(uint32_t open, Time now, const Cut& cut);
  // How many of the `open` connections the plan is going to close.
  uint32_t Pending(uint32_t open) const;

  bool evict = false;   // Close all connections, because the backend is dead.
  bool remove = false;  // Close all connections, because the backend was removed with --close.
  std::optional<CloseSchedule> drain;
  std::optional<CloseSchedule> move_off;
  // A rebalance never closes more connections than it planned to, and its schedule is reset when it
  // ends.
  std::optional<CloseSchedule> rebalance;
  // The deadline of an external drain. It is kept apart from `drain`, since either may be withdrawn
  // while the other stays.
  std::optional<CloseSchedule> external_drain;

  friend bool operator==(const ClosingPlan&, const ClosingPlan&) = default;
};

}  // namespace apilb
