// The gaps between probes when --check-interval, which is meant for healthy backends, would be too
// slow. Neither gap is ever longer than that interval.
#pragma once

#include <algorithm>
#include <chrono>

#include "dataplane/base/clock.h"
#include "healthcheck/probe/check_options.h"

namespace apilb {

// The gap while a backend fails its probes, its fresh checks or its clients. That can last for
// hours, on every node at once, so the gap must not be very short.
inline Duration GapInTrouble(const CheckOptions& options) {
  return std::min<Duration>(options.interval, std::chrono::seconds(5));
}

// The gap while the result is awaited: clients are waiting on the backend, or it is recovering.
inline Duration GapWhileAwaited(const CheckOptions& options) {
  return std::min<Duration>(options.interval, std::chrono::seconds(1));
}

}  // namespace apilb
