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

// Starts and stops the rebalances of one Registry, by order or by itself. The backends' own closing
// plans carry them out. Each `set` is the registry's present one.
class Rebalancer {
 public:
  struct Snapshot {
    bool automatic = false;  // The last one was started by --auto-rebalance.
    AutoRebalance::Snapshot policy;

    friend bool operator==(const Snapshot&, const Snapshot&) = default;
  };

  // The first three must outlive it.
  Rebalancer(const PoolOptions& options, std::map<Address, TrackedBackend>& backends, Log& log,
             const Snapshot& snapshot);

  // Takes on the closes that the backends have brought through a reload.
  void Resume(const BackendSet& set);
  // Replaces one that is under way. Returns how many connections it is going to close.
  absl::StatusOr<uint32_t> Start(const BackendSet& set, Duration over, RebalanceScope scope,
                                 Time now);
  // Stops one that has lost its footing, and starts one that is due. Returns when to call again.
  // It may be left out while idle().
  Time Advance(const BackendSet& set, Time now);

  bool idle() const { return planned_for_.empty() && options_.auto_rebalance == Duration::zero(); }
  // The load stays uneven, and --auto-rebalance has given up on it.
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
  std::vector<Member> planned_for_;  // The tier of the one under way.
  bool automatic_;
  AutoRebalance policy_;
  bool futile_ = false;
};

}  // namespace apilb
