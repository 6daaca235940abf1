// Time in apilb is monotonic. It keeps its meaning across exec, but not across a reboot.
#pragma once

#include <chrono>

namespace apilb {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

// A deadline that never comes.
inline constexpr Time kNever = Time::max();
// The time of something that has not happened yet: earlier than any reading of the clock, and safe
// to add a duration to or subtract from one.
inline constexpr Time kLongAgo = Time(-std::chrono::hours(24 * 365));

}  // namespace apilb
