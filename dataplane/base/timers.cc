#include "dataplane/base/timers.h"

#include <utility>

namespace apilb {

void Timers::Lower(uint32_t slot, Time deadline) {
  if (slot >= positions_.size()) positions_.resize(slot + 1, kUnset);
  if (positions_[slot] == kUnset) {
    heap_.emplace_back();
    Place(heap_.size() - 1, {deadline, slot});
  } else if (deadline < heap_[positions_[slot]].deadline) {
    Place(positions_[slot], {deadline, slot});
  }
}

void Timers::Clear(uint32_t slot) {
  if (slot >= positions_.size() || positions_[slot] == kUnset) return;
  const uint32_t hole = std::exchange(positions_[slot], kUnset);
  const Timer last = heap_.back();
  heap_.pop_back();
  if (hole < heap_.size()) Place(hole, last);
}

std::optional<uint32_t> Timers::TakeDue(Time now) {
  if (next() > now) return std::nullopt;
  const uint32_t slot = heap_[0].slot;
  Clear(slot);
  return slot;
}

// Moves the hole up or down to where `timer` belongs, and puts it there.
void Timers::Place(uint32_t hole, Timer timer) {
  const auto fill_from = [&](uint32_t position) {
    heap_[hole] = heap_[position];
    positions_[heap_[hole].slot] = hole;
    hole = position;
  };
  while (hole > 0 && timer.deadline < heap_[(hole - 1) / 2].deadline) fill_from((hole - 1) / 2);
  for (uint32_t child = 2 * hole + 1; child < heap_.size(); child = 2 * hole + 1) {
    if (child + 1 < heap_.size() && heap_[child + 1].deadline < heap_[child].deadline) ++child;
    if (timer.deadline <= heap_[child].deadline) break;
    fill_from(child);
  }
  heap_[hole] = timer;
  positions_[timer.slot] = hole;
}

}  // namespace apilb
