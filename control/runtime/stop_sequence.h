#pragma once

#include <cstdint>

#include "dataplane/base/clock.h"

namespace apilb {

// A graceful stop: serve on for a delay, stop accepting, and give the connections some time to end.
// It does no I/O and reads no clock.
class StopSequence {
 public:
  struct Step {
    bool stop_accepting = false;  // True in exactly one step.
    Time next = kNever;           // When to call Advance again.
  };

  StopSequence(Duration delay, Duration grace) : delay_(delay), grace_(grace) {}

  // Begins the stop. Returns false if it had begun already.
  bool Begin(Time now);
  // If the stop has begun, skips the rest of the delay and of the wait for connections.
  void CutShort(Time now);
  Step Advance(bool has_connections, Time now);

  bool begun() const { return phase_ != Phase::kServing; }
  bool over() const { return phase_ == Phase::kOver; }

 private:
  enum class Phase : uint8_t { kServing, kDelaying, kFinishing, kOver };

  const Duration delay_;
  Duration grace_;
  Phase phase_ = Phase::kServing;
  Time phase_ends_ = kNever;
};

}  // namespace apilb
