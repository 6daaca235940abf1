#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "dataplane/base/clock.h"
#include "healthcheck/probe/callbacks.h"

namespace apilb {

// Identifies a pool for its whole life in one process. Unlike a name, it never changes and is never
// given to another pool.
using PoolId = uint64_t;

// Keeps track of which pools are due for Pool::Advance, so that a turn of the control thread spends
// nothing on the others. Pools owns it. Any thread may use Call; the rest is for the control
// thread.
class PoolAgenda {
 public:
  // `wake` wakes the control thread.
  explicit PoolAgenda(Notify wake) : wake_(std::move(wake)) {}

  // Makes the pool due at once, because one of its observers has news.
  void Call(PoolId pool);
  // Makes the pool due at the time `at`, in place of any earlier plan.
  void Plan(PoolId pool, Time at);
  // Cancels the pool's plan.
  void Drop(PoolId pool);

  // Returns the pools that are due, and drops their plans. With `batching`, calls that keep coming
  // do not each wake the control thread; next() brings it back every few milliseconds instead.
  std::set<PoolId> TakeDue(bool batching, Time now);
  // Returns the latest time at which to call TakeDue again.
  Time next() const;

 private:
  const Notify wake_;
  std::map<PoolId, Time> planned_;
  std::set<std::pair<Time, PoolId>> by_time_;
  Time look_at_ = kNever;  // When the next batch of calls is taken.

  std::mutex mutex_;  // Guards the members below.
  std::set<PoolId> called_;
  bool will_look_ = false;  // Whether the control thread will read `called_` without being woken.
};

}  // namespace apilb
