#pragma once

#include <vector>

#include "dataplane/base/clock.h"

namespace apilb {

// Finds the TCP resets that io_uring's multishot receive fails to report. The io_uring engine owns
// one, and uses it on its worker's thread.
//
// From Linux 6.5 a multishot receive stops reading once it has emptied the socket, and until 7.0
// two wake-ups in a row count as one. So a reset that comes right behind data, as from a process
// that is killed, is never reported, and the connection would stay open for ever. The sweep polls
// each socket once more, a moment after its last bytes. A busy socket costs one entry in a poll(2)
// per period.
class ResetSweep {
 public:
  static constexpr Duration kPeriod = std::chrono::seconds(2);

  // Records that the socket has received bytes. The caller may close it at any time afterwards.
  void Add(int socket) {
    if (socket >= std::ssize(listed_)) listed_.resize(socket + 1);
    if (listed_[socket]) return;
    listed_[socket] = true;
    fresh_.push_back(socket);
  }

  // Polls a bounded number of the sockets that are due, and returns those whose connection has
  // ended.
  std::vector<int> Advance(Time now);
  // When Advance is next due.
  Time deadline() const { return aged_.empty() ? period_end_ : kLongAgo; }

 private:
  std::vector<bool> listed_;  // By descriptor: whether the socket is in `fresh_` or `aged_`.
  std::vector<int> fresh_;
  std::vector<int> aged_;
  Time period_end_ = kNever;
};

}  // namespace apilb
