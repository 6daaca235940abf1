#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "control/base/log.h"
#include "control/registry/fitness.h"
#include "control/registry/membership.h"
#include "control/registry/tracked_backend.h"

namespace apilb {

// Backends that stand in for each other, and so are judged against each other: a pool's apiservers,
// or one extra port on each of its machines. It reads no clock.
class BackendTable {
 public:
  using Backends = std::map<Address, TrackedBackend>;

  // `check` and `log` must outlive it.
  BackendTable(const CheckOptions& check, int workers, Log& log)
      : check_(check), workers_(workers), log_(log) {}

  void Restore(const BackendSnapshot& snapshot);
  // Adds those that are new, and marks those that are not `listed` as removed.
  void Reconcile(const std::map<Address, Listing>& listed, std::string_view reason, Time now);
  void OnProbe(const ProbeReport& report, bool ever_admitted, Time now);

  // These two return when to call again, even if no event comes.
  Time JudgeClients(const std::function<int(const TrackedBackend&)>& priority_of, Time now);
  // `elsewhere` is where evicted clients could go, apart from the active backends here.
  Time CloseDue(const Cutter& cutter, Time now, Alternatives elsewhere = {});
  // Lets go of removed backends whose last connection has ended, but for those to `keep`.
  void ForgetFinished(const std::function<bool(const Address&)>& keep, Time now);

  // An address that is not in the table is Fitness::kUnprobed.
  Fitness FitnessOf(const Address& address) const;
  Backends& backends() { return backends_; }
  const Backends& backends() const { return backends_; }

 private:
  void FindLastResort();
  bool AskAlternatives(Time now);

  const CheckOptions& check_;
  const int workers_;
  Log& log_;
  Backends backends_;
  Time judged_at_ = kLongAgo;
  Time asked_at_ = kLongAgo;
  bool judging_ = false;  // The last round asked for another.
};

}  // namespace apilb
