#pragma once

#include <atomic>
#include <cstdint>
#include <random>
#include <span>

#include "dataplane/address.h"
#include "dataplane/backend_set.h"
#include "dataplane/clock.h"

namespace apilb {

// Chooses the backend for an attempt: the best rank, then the lowest priority, then the set's
// balancing method by weight. A member in slow start gets a share of the picks that grows evenly
// from nothing to its fair one. Each worker has its own Picker.
class Picker {
 public:
  // All workers share `turn`, which makes round-robin exact across them.
  Picker(uint64_t seed, std::atomic<uint64_t>& turn) : random_(seed), turn_(turn) {}

  // Returns null if every member has been `tried`.
  const Member* Pick(const BackendSet& set, std::span<const Address> tried, Time now);

 private:
  using Members = std::span<const Member*>;

  const Member* DrawFromSlowStart(Members& members, Duration slow_start, Time now);
  const Member* LeastConnections(Members members);
  const Member* RoundRobin(Members members);

  std::mt19937_64 random_;
  uint64_t lottery_ = random_();
  std::atomic<uint64_t>& turn_;
};

}  // namespace apilb
