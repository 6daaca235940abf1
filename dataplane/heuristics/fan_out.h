#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "dataplane/base/clock.h"

namespace apilb {

// Decides when a worker pauses between turns. It reads no clock.
//
// One change goes to hundreds of watches, each on its own connection and a moment after the last.
// A worker that is woken for each spends more on waking than on the event. So it pauses briefly
// after each turn, and takes several at once. A pause holds up everything, so there is none while
// anybody talks.
class FanOut {
 public:
  static constexpr Duration kPause = std::chrono::microseconds(200);
  // A backend's bytes are an event if nothing has passed on their connection for this long. So is
  // a reply that takes longer, to which a pause adds little.
  static constexpr Duration kQuiet = std::chrono::milliseconds(10);
  static constexpr uint32_t kEventsBeforePause = 8;

  void OnEvent(Time now) {
    if (now > std::exchange(event_at_, now) + kLongestGap) in_a_row_ = 0;
    in_a_row_ = std::min(in_a_row_ + 1, kEventsBeforePause);
    ++in_this_turn_;
  }
  // For all that is neither an event nor follows from one.
  void OnTalk(Time now) { talk_at_ = now; }

  // To be called once after each turn.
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
