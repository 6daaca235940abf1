#pragma once

#include <atomic>
#include <cstdint>
#include <random>
#include <span>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "dataplane/shared/backend_set.h"

namespace apilb {

// Chooses the backend for an attempt: the best rank, then one that is not suspect, then the lowest
// priority, then the set's balancing method by weight. Each worker has its own Picker.
//
// A member in slow start gets a share of the picks that grows evenly from nothing to its fair one.
// One that sheds its clients gets no more than its turn, however few it has. One that is full is
// passed over, but not for a worse rank or a suspect.
class Picker {
 public:
  explicit Picker(uint64_t seed) : random_(seed) {}

  // Returns null if every member has been `tried`, or the client must wait for room. See
  // SharedPool for `turn`.
  const Member* Pick(const BackendSet& set, std::atomic<uint64_t>& turn,
                     std::span<const Address> tried, Time now);

  // Whether the last member picked was a suspect that had been granted a trial.
  bool took_trial() const { return took_trial_; }
  // If so, a null pick is for lack of room.
  static bool HasUntried(const BackendSet& set, std::span<const Address> tried);

 private:
  using Members = std::span<const Member*>;

  const Member* DrawFromSlowStart(Members& members, Duration slow_start, Time now);
  const Member* LeastConnections(Members members);
  static const Member* RoundRobin(Members members, uint64_t turn);

  std::mt19937_64 random_;
  uint64_t lottery_ = random_();
  bool took_trial_ = false;
};

}  // namespace apilb
