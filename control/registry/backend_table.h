#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "control/base/log.h"
#include "control/registry/membership.h"
#include "control/registry/tracked_backend.h"

namespace apilb {

// A group of backends that can replace each other, and so are judged against each other. The group
// is either a pool's apiservers, or one extra port on each of its machines. The table owns its
// TrackedBackends, whose addresses in memory are stable. It is used like the Registry that owns it,
// and reads no clock.
class BackendTable {
 public:
  using Backends = std::map<Address, TrackedBackend>;

  // `check` and `log` must outlive the table.
  BackendTable(const CheckOptions& check, int workers, Log& log)
      : check_(check), workers_(workers), log_(log), judge_(check) {}

  void Restore(const BackendSnapshot& snapshot);
  // Adds the `listed` backends that are new, updates the listings of the others, and marks every
  // backend that is not listed as removed. `reason` is for the log.
  void Reconcile(const std::map<Address, Listing>& listed, std::string_view reason, Time now);
  void OnProbe(const ProbeReport& report, bool ever_admitted, Time now);
  // Updates the standing of every backend. It must follow each Reconcile and each batch of OnProbe.
  // `names` are CommonNames::hosts, and `date` is in Unix seconds. `amend` may correct a case.
  using Amend = std::function<void(const TrackedBackend&, Judge::Case&)>;
  void JudgeAll(const std::vector<std::string>& names, const Amend& amend, int64_t date, Time now);

  // Closes the connections whose time has come, and returns when to call again at the latest.
  // `elsewhere` is where evicted clients could go, apart from the active backends here. If
  // `takes_clients` is set, only the backends for which it returns true could take them.
  Time CloseDue(const Cutter& cutter, Time now, Alternatives elsewhere = {},
                const std::function<bool(const Address&)>& takes_clients = nullptr);
  // Erases the removed backends whose last connection has ended, except where `keep` returns true.
  void ForgetFinished(const std::function<bool(const Address&)>& keep, Time now);

  // An address that is not in the table is Fitness::kUnprobed.
  Fitness FitnessOf(const Address& address) const;
  ClientSet doubters() const { return judge_.doubters(); }
  Backends& backends() { return backends_; }
  const Backends& backends() const { return backends_; }

 private:
  void AskAlternatives(Time now);

  const CheckOptions& check_;
  const int workers_;
  Log& log_;
  Backends backends_;
  Judge judge_;
  Time asked_at_ = kLongAgo;
};

}  // namespace apilb
