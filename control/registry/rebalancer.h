#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "control/base/log.h"
#include "control/options.h"
#include "control/registry/auto_rebalance.h"
#include "control/registry/rebalance.h"
#include "control/registry/tracked_backend.h"
#include "dataplane/shared/backend_set.h"

namespace apilb {

// Starts and stops the rebalances of the Registry that owns it, on an order or for
// --auto-rebalance. Each backend's ClosingPlan carries them out. Every `set` argument is the result
// of Registry::Set.
class Rebalancer {
 public:
  struct Snapshot {
    bool automatic = false;  // Whether --auto-rebalance started the last rebalance.
    AutoRebalance::Snapshot policy;

    friend bool operator==(const Snapshot&, const Snapshot&) = default;
  };

  // `options`, `backends` and `log` must outlive the Rebalancer.
  Rebalancer(const PoolOptions& options, std::map<Address, TrackedBackend>& backends, Log& log,
             const Snapshot& snapshot);

  // Resumes a rebalance that was under way before a reload or a change of the options.
  void Resume(const BackendSet& set);
  // Starts a rebalance, in place of any that is under way. Returns how many connections it is going
  // to close.
  absl::StatusOr<uint32_t> Start(const BackendSet& set, Duration over, RebalanceScope scope,
                                 Time now);
  // Stops a rebalance if the backends that take clients have changed, and starts an automatic one
  // that is due. Returns when to call again. There is no need to call it while idle() is true.
  Time Advance(const BackendSet& set, Time now);

  bool idle() const { return planned_for_.empty() && options_.auto_rebalance == Duration::zero(); }
  // Whether the load stays uneven and --auto-rebalance has given up.
  bool futile() const { return futile_; }
  Snapshot snapshot() const { return {automatic_, policy_.snapshot()}; }

 private:
  std::vector<Member> BestTier(const BackendSet& set) const;
  bool IsServing(const std::vector<Member>& tier) const;
  std::vector<Portion> Plan(const BackendSet& set, const std::vector<Member>& tier,
                            RebalanceScope scope) const;
  uint32_t Schedule(const std::vector<Portion>& portions, Duration over, Time now);
  void Stop(const char* reason);
  void StartIfDue(const BackendSet& set, const std::vector<Member>& tier, Time now);
  bool under_way() const;

  const PoolOptions& options_;
  std::map<Address, TrackedBackend>& backends_;
  Log& log_;
  // The backends that took clients when the present rebalance was planned.
  std::vector<Member> planned_for_;
  bool automatic_;
  AutoRebalance policy_;
  bool futile_ = false;
};

}  // namespace apilb
