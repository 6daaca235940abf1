#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "dataplane/base/clock.h"
#include "dataplane/shared/relay_options.h"

namespace apilb {

// Decides when a connection rests. It reads no clock.
//
// A list leaves an apiserver as thousands of small writes, and window updates come back. A relay
// pays for waking up, not for bytes. So while a backend streams, neither side is read for a moment
// after each move, and what has gathered moves in one piece.
//
// A conversation must not wait like that. A stream earns its rests by running for a while with no
// request and no lull, and that measures its rate. If it falls behind that rate, somebody was
// waiting for us: it loses them, and earning them again takes four times as long. One such setback
// is forgotten each second.
class Gathering {
 public:
  static constexpr Duration kLongestRest = std::chrono::milliseconds(1);

  bool resting() const { return state_ == State::kResting; }
  // While resting.
  Time rest_end() const { return last_ + rest_; }

  // The client has sent more than acknowledgements. This ends a rest.
  void OnRequest();
  // The backend's bytes have been passed on.
  void OnBytes(size_t count, const RelayOptions& options, Time now);
  // Whether BeginRest may follow those bytes, if no more are waiting.
  bool earned() const { return state_ == State::kEarned; }
  void BeginRest(Time now);
  // Call it before OnBytes is told of what has gathered.
  void EndRest(Time now);

 private:
  enum class State : uint8_t { kEarning, kEarned, kResting };

  void Earn(size_t count, const RelayOptions& options, Time now);
  void Lose(bool in_vain);

  Time last_ = kLongAgo;  // When bytes last came, or the rest began or ended.
  Time since_;            // When the earning began.
  Time setback_at_;
  std::chrono::duration<uint32_t, std::nano> rest_{};
  uint32_t rate_ = 0;      // Bytes in kLongestRest, while it was earning.
  uint32_t bytes_ = 0;     // Those earned so far; and then how far it is behind its rate.
  uint32_t to_prove_ = 0;  // Bytes until its rests have been worth while.
  uint16_t moves_ = 0;     // In which it has earned its bytes.
  uint8_t setbacks_ = 0;
  State state_ = State::kEarning;
};

}  // namespace apilb
