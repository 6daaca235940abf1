#pragma once

#include <algorithm>
#include <chrono>

#include "dataplane/base/clock.h"

namespace apilb {

// At random, from `least` to `most` times `duration`.
Duration Jittered(Duration duration, double least, double most);

// Pauses that double up to a limit, with jitter, so that thousands of instances do not try again
// in step.
class Backoff {
 public:
  Duration Next() {
    const Duration pause = Jittered(step_, 0.5, 1.0);
    step_ = std::min<Duration>(2 * step_, std::chrono::seconds(30));
    return pause;
  }

 private:
  Duration step_ = std::chrono::milliseconds(500);
};

}  // namespace apilb
