// How often a backend is probed while something is in question. --check-interval is for one that is
// well, and none of these is longer than it.
#pragma once

#include <algorithm>
#include <chrono>

#include "dataplane/base/clock.h"
#include "healthcheck/probe/check_options.h"

namespace apilb {

// While a backend fails its probes, its fresh checks or its clients. That can last for hours, on
// every node at once.
inline Duration GapInTrouble(const CheckOptions& options) {
  return std::min<Duration>(options.interval, std::chrono::seconds(5));
}

// While clients wait for the finding.
inline Duration GapWhileAwaited(const CheckOptions& options) {
  return std::min<Duration>(options.interval, std::chrono::seconds(1));
}

}  // namespace apilb
