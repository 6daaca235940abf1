#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <optional>
#include <utility>
#include <vector>

#include "dataplane/base/clock.h"
#include "dataplane/kernel/kernel.h"
#include "dataplane/shared/frontend.h"

namespace apilb {

// Bounds the time that one turn of a worker spends in connect calls. One call can take the kernel
// milliseconds, so a crowd of new clients would stall the open connections. A dial that finds the
// turn's budget spent waits here. There is a line for each pair of frontend and pool, and the lines
// are served in rotation. Each worker has one, in its Context.
class DialQueue {
 public:
  static constexpr Duration kBudget = std::chrono::milliseconds(2);

  explicit DialQueue(Kernel& kernel) : kernel_(kernel) {}

  void BeginTurn() { connecting_since_ = kNever; }
  // Whether the connection in `slot` may connect now. If not, Next will give that slot.
  bool Admit(uint32_t slot, const Frontend& frontend, const SharedPool* pool = nullptr);
  // The next waiting slot to advance, or nothing once the turn's budget is spent. The slot's
  // connection may have closed since it began to wait.
  std::optional<uint32_t> Next();
  bool empty() const { return lines_.empty(); }

 private:
  using Key = std::pair<const Frontend*, const SharedPool*>;  // Never dereferenced.

  struct Line {
    Key key;
    std::deque<uint32_t> slots;
  };

  bool HasTime();

  Kernel& kernel_;
  Time connecting_since_ = kNever;  // When the first connect of this turn began.
  std::list<Line> lines_;           // A line is removed when it becomes empty.
  std::vector<Key> waiting_;        // For each slot, the line in which it waits, or nulls.
  std::optional<uint32_t> called_;  // The slot that Next returned last. Admit lets it through once.
};

}  // namespace apilb
