#pragma once

#include <cstdint>
#include <optional>

#include "dataplane/base/clock.h"

namespace apilb {

// Tells from a counter whether what it counts is still going on. It reads no clock.
class RecentCount {
 public:
  // Longer than the pauses of a client that keeps retrying.
  static constexpr Duration kMemory = std::chrono::seconds(15);

  // What was counted before the first look is from before a reload, and is not news.
  void Look(uint64_t count, Time now) {
    if (count > count_.value_or(count)) grew_at_ = now;
    count_ = count;
  }
  bool growing(Time now) const { return now < grew_at_ + kMemory; }

 private:
  std::optional<uint64_t> count_;
  Time grew_at_ = kLongAgo;
};

}  // namespace apilb
