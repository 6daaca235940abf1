#include "control/pools/pool_agenda.h"

#include <algorithm>

namespace apilb {
namespace {

constexpr Duration kBatchOfCalls = std::chrono::milliseconds(10);

}  // namespace

void PoolAgenda::Call(PoolId pool) {
  const std::lock_guard lock(mutex_);
  called_.insert(pool);
  if (!std::exchange(will_look_, true)) wake_();
}

void PoolAgenda::Plan(PoolId pool, Time at) {
  Drop(pool);
  planned_.emplace(pool, at);
  by_time_.emplace(at, pool);
}

void PoolAgenda::Drop(PoolId pool) {
  if (const auto plan = planned_.extract(pool)) by_time_.erase({plan.mapped(), pool});
}

std::set<PoolId> PoolAgenda::TakeDue(bool batching, Time now) {
  std::set<PoolId> due;
  if (look_at_ == kNever || now >= look_at_) {
    const std::lock_guard lock(mutex_);
    due.swap(called_);
    will_look_ = batching && !due.empty();
    look_at_ = will_look_ ? now + kBatchOfCalls : kNever;
  }
  while (!by_time_.empty() && by_time_.begin()->first <= now) {
    Drop(*due.insert(by_time_.begin()->second).first);
  }
  return due;
}

Time PoolAgenda::next() const {
  return std::min(look_at_, by_time_.empty() ? kNever : by_time_.begin()->first);
}

}  // namespace apilb
