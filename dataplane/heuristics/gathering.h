#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "dataplane/base/clock.h"
#include "dataplane/shared/relay_options.h"

namespace apilb {

// Decides when a connection rests, which means that neither of its sockets is read for up to a
// millisecond. Each RelayObserver has one. It reads no clock.
//
// An apiserver sends a large list as thousands of small writes, and the client returns window
// updates. The relay's cost is in waking up, not in the bytes. So while a backend streams, the
// connection rests after each read, and the bytes that gather meanwhile move in one piece.
//
// An exchange of requests and replies must not be delayed like that. A connection earns its rests
// by streaming RelayOptions::gather_after bytes with no request and no lull, which also measures
// the stream's rate. If the stream then falls behind that rate, the sender was waiting for the
// relay. That is a setback: the rests stop, and earning them again takes four times as many bytes.
// One setback is forgotten each second.
class Gathering {
 public:
  static constexpr Duration kLongestRest = std::chrono::milliseconds(1);

  bool resting() const { return state_ == State::kResting; }
  // Valid only while resting.
  Time rest_end() const { return last_ + rest_; }

  // The client has sent more than acknowledgements. This ends a rest.
  void OnRequest();
  // The backend's bytes have been passed on.
  void OnBytes(size_t count, const RelayOptions& options, Time now);
  // Whether the connection has earned its rests. If so, call BeginRest after OnBytes, unless more
  // bytes are waiting.
  bool earned() const { return state_ == State::kEarned; }
  void BeginRest(Time now);
  // Call EndRest before reporting the gathered bytes to OnBytes.
  void EndRest(Time now);

 private:
  enum class State : uint8_t { kEarning, kEarned, kResting };

  void Earn(size_t count, const RelayOptions& options, Time now);
  void Lose(bool in_vain);

  Time last_ = kLongAgo;  // When bytes last came, or the rest began or ended.
  Time since_;            // When the connection began to earn its rests.
  Time setback_at_;
  std::chrono::duration<uint32_t, std::nano> rest_{};
  uint32_t rate_ = 0;  // The measured rate, in bytes per kLongestRest.
  // While earning, the bytes streamed so far. Afterwards, how many bytes the stream is behind
  // `rate_`.
  uint32_t bytes_ = 0;
  // How many more bytes must be streamed before a request no longer counts as a setback.
  uint32_t to_prove_ = 0;
  uint16_t moves_ = 0;  // How many reads brought `bytes_`, while earning.
  uint8_t setbacks_ = 0;
  State state_ = State::kEarning;
};

}  // namespace apilb
