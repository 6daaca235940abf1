#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "dataplane/base/clock.h"

namespace apilb {

// Decides when a worker pauses between two turns of its loop. Each worker has one, in its Context.
// It reads no clock.
//
// An apiserver sends one change to hundreds of watches, each on its own connection and a moment
// after the last. A worker that wakes up for each of these events spends more on waking than on
// relaying. So during such a run it pauses briefly after each turn, and handles several events at
// once. A pause delays every connection of the worker, so there is none within kQuiet of any other
// traffic.
class FanOut {
 public:
  static constexpr Duration kPause = std::chrono::microseconds(200);
  // A backend's bytes count as an event if nothing has passed on their connection for this long. A
  // reply that takes this long counts too, but a pause adds little to such a reply.
  static constexpr Duration kQuiet = std::chrono::milliseconds(10);
  static constexpr uint32_t kEventsBeforePause = 8;

  void OnEvent(Time now) {
    if (now > std::exchange(event_at_, now) + kLongestGap) in_a_row_ = 0;
    in_a_row_ = std::min(in_a_row_ + 1, kEventsBeforePause);
    ++in_this_turn_;
  }
  // To be called for all traffic that is not an event, the rest of one, or its acknowledgement.
  void OnTalk(Time now) { talk_at_ = now; }

  // To be called once after each turn. Returns whether the worker should pause for kPause.
  bool TakePause(Time now) {
    const uint32_t events = std::exchange(in_this_turn_, 0);
    return events > 0 && events < kEnoughForATurn && in_a_row_ == kEventsBeforePause &&
           now >= talk_at_ + kQuiet;
  }

 private:
  static constexpr Duration kLongestGap = 5 * kPause;
  static constexpr uint32_t kEnoughForATurn = 16;

  Time event_at_ = kLongAgo;
  Time talk_at_ = kLongAgo;
  uint32_t in_a_row_ = 0;
  uint32_t in_this_turn_ = 0;
};

}  // namespace apilb
