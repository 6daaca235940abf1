#include "dataplane/connection/dial_queue.h"

#include <algorithm>
#include <utility>

namespace apilb {

bool DialQueue::HasTime() {
  const Time now = kernel_.Now();
  connecting_since_ = std::min(connecting_since_, now);
  return now < connecting_since_ + kBudget;
}

bool DialQueue::Admit(uint32_t slot, const Frontend& frontend, const SharedPool* pool) {
  if (std::exchange(called_, std::nullopt) == slot || (empty() && HasTime())) return true;
  if (slot >= waiting_.size()) waiting_.resize(slot + 1);
  const Key key(&frontend, pool);
  if (std::exchange(waiting_[slot], key) == key) return false;
  auto line = std::ranges::find(lines_, key, &Line::key);
  if (line == lines_.end()) line = lines_.insert(line, {key});
  line->slots.push_back(slot);
  return false;
}

std::optional<uint32_t> DialQueue::Next() {
  called_.reset();
  if (empty() || !HasTime()) return std::nullopt;
  const uint32_t slot = lines_.front().slots.front();
  lines_.front().slots.pop_front();
  if (lines_.front().slots.empty()) {
    lines_.pop_front();
  } else {
    lines_.splice(lines_.end(), lines_, lines_.begin());
  }
  waiting_[slot] = {};
  return called_ = slot;
}

}  // namespace apilb
