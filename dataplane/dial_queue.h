#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <optional>
#include <vector>

#include "dataplane/clock.h"
#include "dataplane/frontend.h"
#include "dataplane/kernel.h"

namespace apilb {

// Bounds the time that one turn of a worker spends on connecting. A connect can take the kernel
// milliseconds, and a crowd of new clients would then stall the open ones. Those that find the time
// used up wait here, and their frontends take turns.
class DialQueue {
 public:
  static constexpr Duration kBudget = std::chrono::milliseconds(2);

  explicit DialQueue(Kernel& kernel) : kernel_(kernel) {}

  void BeginTurn() { connecting_since_ = kNever; }
  // Whether the connection in `slot` may connect now. If not, Next will give that slot.
  bool Admit(uint32_t slot, const Frontend& frontend);
  // A slot to advance, while the turn has time. Its connection may have closed since.
  std::optional<uint32_t> Next();
  bool empty() const { return lines_.empty(); }

 private:
  struct Line {
    const Frontend* frontend;
    std::deque<uint32_t> slots;
  };

  bool HasTime();

  Kernel& kernel_;
  Time connecting_since_ = kNever;        // In this turn.
  std::list<Line> lines_;                 // None is empty.
  std::vector<const Frontend*> waiting_;  // By slot, the line that it joined last, or null.
  std::optional<uint32_t> called_;        // What Next gave last, until that has connected.
};

}  // namespace apilb
