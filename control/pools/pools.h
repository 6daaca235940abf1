#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/pools/pool.h"
#include "control/pools/pool_agenda.h"
#include "control/pools/router.h"
#include "control/services/service_pools.h"

namespace apilb {

// An order to make a pool, or to change one that an order made. What it leaves out stays.
struct PoolOrder {
  std::string name;
  Settings settings;
  std::optional<std::vector<BackendOrder>> backends;  // They replace the pool's, as by a set.
  bool force = false;
};

// Every pool of a Server: those of the config, and those that orders and Services make and remove.
// Work on one takes no longer for there being many. One thread at a time may call it, except where
// noted.
class Pools {
 public:
  using ByName = std::map<std::string, std::unique_ptr<Pool>>;

  // For the names of all pools together.
  static constexpr Duration kLookUpPatience = std::chrono::seconds(2);

  // `options` must be valid. They and what `host` points to must outlive it. Its `notify` says that
  // Advance is due.
  Pools(const Options& options, Pool::Host host);

  // Starts those of the config, and the others among `previous`, which come from the state file or
  // a reload. It probes nothing and saves nothing before Advance.
  absl::Status Start(const std::vector<PoolSnapshot>& previous, bool reloading, Time now);
  // What Start cannot see for itself, since it must not fail for a saved pool: whether those fit
  // the config.
  absl::Status CheckSavedPools() const;
  // Whether those of the config fit this host. See Pool::CheckExtraPorts and CheckTransparent.
  absl::Status CheckHost(Time give_up);
  // Advances the pools that are due. Returns when to call again at the latest.
  Time Advance(const Cutter& cutter, Time now);
  // Removed pools whose last connection has ended. Forget them once nothing else points to them.
  std::vector<std::string> Finished() const;
  void Forget(const std::string& name);

  // The workers have bad news of some backend. Any thread may call this.
  void OnWorkerNews();
  void OnLocalAddresses(Time now);
  void StopObservers();

  // `done` is called at once, or from a later Advance. Server lists the errors.
  void Give(const std::string& name, Order order, const std::vector<BackendOrder>& targets,
            OrderQueue::Done done, Time now);
  void Set(PoolOrder order, OrderQueue::Done done, Time now);
  void Remove(const std::string& name, OrderQueue::Done done, Time now);

  // For ServicePools, which then publishes the router. The names must be free.
  absl::Status StartOfService(const PoolOptions& pool, PoolSnapshot snapshot, Time now);
  absl::Status SetOfService(const PoolOptions& wanted, const ConfiguredBackends& endpoints,
                            Time now);
  void RemoveOfService(const std::string& name, Time now);
  size_t RoomForEndpoints(const std::string& name) const;

  // kNotFound if there is none.
  absl::StatusOr<Pool*> Find(const std::string& name) const;
  const ByName& all() const { return pools_; }
  Router& router() { return router_; }
  bool has_orders() const { return !with_orders_.empty(); }
  // Those of the router and the Services.
  void AddWarnings(Warnings& warnings) const;
  // Null without --services.
  const ServicePools* services() const { return services_.get(); }
  // These three are as of each pool's last Advance.
  bool observing() const { return not_observing_.empty(); }
  const char* why_not_ready() const;                    // Null if /readyz passes.
  size_t backends() const { return backends_in_all_; }  // With their extra ports.

 private:
  static PoolOptions OptionsOfRemoved();
  absl::Status StartOne(const PoolOptions& options, const PoolSnapshot& snapshot,
                        CredentialWatch::FirstRead first_read, Time now);
  absl::StatusOr<PoolOptions> Merge(const PoolOrder& order) const;
  absl::Status CheckRoomForPool() const;
  absl::Status CheckRoom(const Pool& pool, const Order& order, Time now) const;
  void Enqueue(Pool& pool, Order order, OrderQueue::Done done, OrderQueue::Guard guard, Time now);
  void MakeWayFor(const std::string& name);
  void Untally(const std::string& name);
  void Tally(const Pool& pool);
  void MakeAllDue();
  void ReviewServices();

  const Options& options_;
  const Pool::Host host_;
  Observers::Threads threads_;
  // Its end may wait for a disk, which no order should.
  const std::shared_ptr<SlowCalls> files_ = SlowCalls::Share("apilb-rotate", &threads_.files);
  PoolAgenda agenda_;
  Router router_;
  std::unique_ptr<ServicePools> services_;  // Null without --services.
  std::atomic<bool> worker_news_ = false;
  Time scan_at_ = kLongAgo;        // No search for that news comes earlier.
  std::vector<std::string> gone_;  // From the config, and still in the state file.

  std::set<std::string> with_orders_;
  std::set<std::string> not_observing_;
  std::set<std::string> usable_;
  std::set<std::string> removed_;
  std::map<std::string, size_t> backends_of_;
  size_t backends_in_all_ = 0;
  ByName pools_;  // Last, since their observers call the agenda.
};

}  // namespace apilb
