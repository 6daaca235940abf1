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

// Bounds the time that one turn of a worker spends on connecting. A connect can take the kernel
// milliseconds, and a crowd of new clients would then stall the open ones. Those that find the time
// used up wait here, and the pools of each frontend take turns.
class DialQueue {
 public:
  static constexpr Duration kBudget = std::chrono::milliseconds(2);

  explicit DialQueue(Kernel& kernel) : kernel_(kernel) {}

  void BeginTurn() { connecting_since_ = kNever; }
  // Whether the connection in `slot` may connect now. If not, Next will give that slot.
  bool Admit(uint32_t slot, const Frontend& frontend, const SharedPool* pool = nullptr);
  // A slot to advance, while the turn has time. Its connection may have closed since.
  std::optional<uint32_t> Next();
  bool empty() const { return lines_.empty(); }

 private:
  using Key = std::pair<const Frontend*, const SharedPool*>;  // They are only compared.

  struct Line {
    Key key;
    std::deque<uint32_t> slots;
  };

  bool HasTime();

  Kernel& kernel_;
  Time connecting_since_ = kNever;  // In this turn.
  std::list<Line> lines_;           // None is empty.
  std::vector<Key> waiting_;        // By slot, the line that it joined last, or null.
  std::optional<uint32_t> called_;  // What Next gave last, until that has connected.
};

}  // namespace apilb
