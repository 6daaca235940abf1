#pragma once

#include <vector>

#include "dataplane/base/clock.h"

namespace apilb {

// Finds the resets that a multishot receive sleeps through.
//
// From Linux 6.5 such a receive stops once it has emptied the socket, and until 7.0 two wake-ups in
// a row count as one. So a reset that comes right behind bytes, as from a process that is killed,
// is never reported, and the other side would wait for ever. This looks at each socket once more,
// a moment after its last bytes. A busy socket costs one entry of a poll(2) per period.
class ResetSweep {
 public:
  static constexpr Duration kPeriod = std::chrono::seconds(2);

  // The socket has had bytes. It may be closed at any time afterwards.
  void Add(int socket) {
    if (socket >= std::ssize(listed_)) listed_.resize(socket + 1);
    if (listed_[socket]) return;
    listed_[socket] = true;
    fresh_.push_back(socket);
  }

  // Looks at a slice of those that are due, and returns the ones that have ended.
  std::vector<int> Advance(Time now);
  // When Advance is next due.
  Time deadline() const { return aged_.empty() ? period_end_ : kLongAgo; }

 private:
  std::vector<bool> listed_;  // By descriptor: it is in one of the two below.
  std::vector<int> fresh_;
  std::vector<int> aged_;
  Time period_end_ = kNever;
};

}  // namespace apilb
