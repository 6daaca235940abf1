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

// Holds one pool's orders from their arrival until their reply. An order may wait three times:
//  1. for the DNS names that it adds to resolve, so that it is judged by real addresses;
//  2. for the first probe of a backend that it relies on (see OrderTrial);
//  3. once it has been applied, for the state file to be written.
// Each wait has a limit below, and no order holds up another. A Pool owns the queue, and turns it
// in Pool::Advance.
class OrderQueue {
 public:
  static constexpr Duration kLookUpPatience = std::chrono::seconds(1);
  static constexpr Duration kProbePatience = std::chrono::seconds(3);
  static constexpr Duration kDiskPatience = std::chrono::seconds(3);

  using Done = std::function<void(const absl::StatusOr<Change>&)>;

  // Applies the order, and returns whether anything changed.
  using Step = std::function<absl::StatusOr<bool>()>;
  // Lets the giver of an order refuse it at the last moment, or do more than change backends. If
  // `apply` is set, the queue calls it in place of the Step. Any member may be empty.
  struct Guard {
    std::function<absl::StatusOr<bool>(const Order&, const Step&, Time now)> apply;
    std::function<bool()> ready;  // The first wait also lasts until this returns true.
    // How to probe the order's new backends, if the order also changes how the pool probes.
    std::optional<OrderTrial::Method> trial_method;
  };

  void Add(Order order, Done done, Guard guard, Time now);
  // Applies the orders whose first two waits are over. `trial_method` says how to probe the
  // backends that an order would add.
  void Apply(Registry& registry, const OrderTrial::Method& trial_method, Time now);
  // Answers the applied orders whose wait is over. Call it once the registry's set is published and
  // its state given to `file`, which is null if there is none.
  void Answer(const Registry& registry, const StateFile* file, Time now);

  // Returns the DNS names that orders are waiting for.
  std::set<std::string> names() const;
  Time next_deadline(Time now) const;
  bool empty() const { return waiting_.empty(); }

 private:
  struct Waiting {
    Order order;
    Done done;
    Guard guard;
    Time deadline;
    std::optional<absl::StatusOr<bool>> outcome;  // Set once the order is applied or refused.
    std::string note;                             // See Change::note.
    uint64_t save = 0;                // The number of the first save that includes the order.
    std::optional<OrderTrial> trial;  // The order's probes, during the second wait.
  };

  static bool AwaitsProbes(Waiting& waiting, const Registry& registry,
                           const OrderTrial::Method& trial_method, Time now);

  std::list<Waiting> waiting_;
};

}  // namespace apilb
