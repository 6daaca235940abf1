#pragma once

#include <algorithm>

#include "dataplane/base/clock.h"

namespace apilb {

// Limits events to one in each `gap` on average, while `burst` of them may come at once.
class Pace {
 public:
  Pace(Duration gap, int burst) : gap_(gap), credit_(gap * (burst - 1)) {}

  Time next() const { return paid_until_ - credit_; }  // When the next event is allowed.
  void Count(Time now) { paid_until_ = std::max(paid_until_, now) + gap_; }

 private:
  Duration gap_;
  Duration credit_;
  Time paid_until_ = kLongAgo;
};

}  // namespace apilb
