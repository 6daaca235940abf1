#pragma once

#include <functional>
#include <list>
#include <optional>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "control/pools/order_trial.h"
#include "control/registry/registry.h"
#include "control/state/order.h"
#include "control/state/state_file.h"
#include "control/status.h"

namespace apilb {

// Orders on their way through. One that brings a new name first waits for its look-up, so that it
// is judged by real addresses. One that relies on a backend which has not been probed then waits
// for that probe. Once applied, its reply waits for the disk. All these waits are short, and hold
// up no other order.
class OrderQueue {
 public:
  static constexpr Duration kLookUpPatience = std::chrono::seconds(1);
  static constexpr Duration kProbePatience = std::chrono::seconds(3);
  static constexpr Duration kDiskPatience = std::chrono::seconds(3);

  using Done = std::function<void(const absl::StatusOr<Change>&)>;

  // Applies the order, and returns whether anything changed.
  using Step = std::function<absl::StatusOr<bool>()>;
  // Stands in for that step, so as to refuse it or to do more with it. Any part may be empty.
  struct Guard {
    std::function<absl::StatusOr<bool>(const Order&, const Step&, Time now)> apply;
    std::function<bool()> ready;  // The order waits for this as it does for a look-up.
    // How to probe its new backends, if the order also changes how the pool probes.
    std::optional<OrderTrial::Method> trial_method;
  };

  void Add(Order order, Done done, Guard guard, Time now);
  // Applies the orders that can wait no longer or need not. `trial_method` says how the pool
  // probes.
  void Apply(Registry& registry, const OrderTrial::Method& trial_method, Time now);
  // Answers the applied orders whose wait is over. Call it once the registry's set is published and
  // its state given to `file`, which is null if there is none.
  void Answer(const Registry& registry, const StateFile* file, Time now);

  // Those that orders wait for.
  std::set<std::string> names() const;
  Time next_deadline(Time now) const;
  bool empty() const { return waiting_.empty(); }

 private:
  struct Waiting {
    Order order;
    Done done;
    Guard guard;
    Time deadline;
    std::optional<absl::StatusOr<bool>> outcome;  // Once applied.
    std::string note;                             // See Change::note.
    uint64_t save = 0;                            // Which state of the file first holds it.
    std::optional<OrderTrial> trial;  // From the end of its look-ups until it is applied.
  };

  static bool AwaitsProbes(Waiting& waiting, const Registry& registry,
                           const OrderTrial::Method& trial_method, Time now);

  std::list<Waiting> waiting_;
};

}  // namespace apilb
