#include "control/runtime/stop_sequence.h"

#include <algorithm>

namespace apilb {
namespace {

// No notification comes when the last connection ends, so the stop polls for that.
constexpr Duration kStopTick = std::chrono::milliseconds(20);

}  // namespace

bool StopSequence::Begin(Time now) {
  if (begun()) return false;
  phase_ = Phase::kDelaying;
  phase_ends_ = now + delay_;
  return true;
}

void StopSequence::CutShort(Time now) {
  if (!begun() || over()) return;
  phase_ends_ = now;
  grace_ = Duration::zero();
}

StopSequence::Step StopSequence::Advance(bool has_connections, Time now) {
  if (phase_ == Phase::kDelaying && now >= phase_ends_) {
    phase_ = Phase::kFinishing;
    phase_ends_ = now + grace_;
    // Clients may still arrive until the caller has stopped accepting, so `has_connections` does
    // not count yet.
    return {.stop_accepting = true, .next = now};
  }
  if (phase_ != Phase::kFinishing) return {.next = phase_ends_};
  if (has_connections && now < phase_ends_) return {.next = std::min(now + kStopTick, phase_ends_)};
  phase_ = Phase::kOver;
  phase_ends_ = kNever;
  return {};
}

}  // namespace apilb
