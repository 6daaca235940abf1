#include "control/registry/closing_plan.h"

#include <algorithm>
#include <cmath>

namespace apilb {
namespace {

constexpr Duration kShortestStep = std::chrono::milliseconds(10);
constexpr Duration kLongestStep = std::chrono::seconds(1);
// How soon to try again when the data plane closed fewer connections than it was asked to.
constexpr Duration kCutRetry = std::chrono::milliseconds(100);

uint32_t Excess(uint32_t value, uint32_t bound) { return value - std::min(value, bound); }

// New connections may arrive during a rebalance, and must not keep it going.
uint32_t Unspent(const CloseSchedule& schedule) {
  return Excess(schedule.initial - schedule.keep, schedule.closed);
}

}  // namespace

uint32_t CloseSchedule::Allowed(Time now) const {
  if (now >= end) return keep;
  if (now <= start) return initial;
  const double left = std::chrono::duration<double>(end - now) / (end - start);
  return keep + static_cast<uint32_t>(std::ceil((initial - keep) * left));
}

Time CloseSchedule::NextStep(Time now) const {
  if (now >= end) return now + kCutRetry;
  const Duration between_closes = (end - start) / std::max(initial - keep, 1U);
  return std::min(end, now + std::clamp(between_closes / 4, kShortestStep, kLongestStep));
}

Time ClosingPlan::Run(uint32_t open, Time now, const Cut& cut) {
  Time next = kNever;
  uint32_t room = kSlice;
  const auto close = [&](uint32_t due, CloseReason reason, Time again) {
    const uint32_t count = std::min(due, room);
    const uint32_t done = count > 0 ? cut(count, reason) : 0;
    open = Excess(open, done);
    room = Excess(room, done);
    if (open > 0) next = std::min(next, room == 0 ? now : again);
    return done;
  };
  if (remove) close(open, CloseReason::kRemoved, now + kCutRetry);
  if (evict) close(open, CloseReason::kEvicted, now + kCutRetry);
  for (const std::optional<CloseSchedule>& each : {drain, external_drain}) {
    if (each) close(Excess(open, each->Allowed(now)), CloseReason::kDrained, each->NextStep(now));
  }
  if (move_off) {
    close(Excess(open, move_off->Allowed(now)), CloseReason::kMovedOff, move_off->NextStep(now));
  }
  if (rebalance) {
    const uint32_t due = std::min(Excess(open, rebalance->Allowed(now)), Unspent(*rebalance));
    rebalance->closed += close(due, CloseReason::kRebalanced, rebalance->NextStep(now));
    if (open <= rebalance->keep || Unspent(*rebalance) == 0 ||
        (now >= rebalance->end && room > 0)) {
      rebalance.reset();
    }
  }
  return next;
}

uint32_t ClosingPlan::Pending(uint32_t open) const {
  if (evict || remove || drain || external_drain || move_off) return open;
  return rebalance ? std::min(Excess(open, rebalance->keep), Unspent(*rebalance)) : 0;
}

}  // namespace apilb
