#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "control/backends/observers.h"
#include "control/backends/order_queue.h"
#include "control/backends/registry.h"
#include "control/backends/state_file.h"
#include "control/backends/warnings.h"
#include "dataplane/backend_set.h"

namespace apilb {

// The pool that the flags describe, and that a frontend, a route or a call means unless it names
// one.
inline constexpr const char* kDefaultPool = "default";

struct PoolSnapshot {
  std::string name;
  RegistrySnapshot registry;

  friend bool operator==(const PoolSnapshot&, const PoolSnapshot&) = default;
};

// Backends that are probed and balanced alike: their registry, the probes and sources that feed it,
// the orders on their way to it, and the set that the workers pick from. Pools share nothing but
// their Host. One thread at a time may call it.
class Pool {
 public:
  // What it needs of the Server around it. The log and the state file must outlive it.
  struct Host {
    int workers = 1;
    Locality locality;
    Log& log;
    Notify notify;                    // Advance is due.
    StateFile* state_file = nullptr;  // Null if this pool's state is not kept.
  };

  // `options` must be valid. It probes nothing and saves nothing before Advance.
  static absl::StatusOr<std::unique_ptr<Pool>> Start(const Options& options, Host host,
                                                     const PoolSnapshot& snapshot, Time now);

  // Takes in what the observers have found and the orders that are due. Then brings the workers,
  // the disk and the observers in line with the registry. Returns when to call again at the latest.
  Time Advance(const Cutter& cutter, Time now);

  // `done` is called from a later Advance.
  void Give(Order order, OrderQueue::Done done, Time now);
  absl::StatusOr<uint32_t> Rebalance(Duration over, RebalanceScope scope, Time now);
  // This host's addresses may have changed. Advance must follow.
  void OnLocalAddresses(Time now) { registry_->OnLocalAddresses(now); }
  bool has_orders() const { return !orders_.empty(); }

  // Waits briefly for names to resolve if nothing else gives a usable backend, and returns whether
  // there is one. It is for a reload, whose clients had better wait than be turned away.
  bool AwaitUsable();
  // See Observers::Stop. Advance starts them again, and keeps trying if it cannot.
  void StopObservers() { observers_.Stop(); }
  // To be called a moment before that.
  void BeforeReload() { observers_.BeforeReload(); }
  bool observing() const { return observers_.running(); }

  const Options& options() const { return options_; }
  PublishedSet& published() { return published_; }
  const Registry& registry() const { return *registry_; }
  // Leaves out removed backends whose last connection has ended since Advance.
  std::vector<BackendRow> Rows(Time now);
  void AddWarnings(Warnings& warnings) const;
  PoolSnapshot Snapshot() const { return {name_, registry_->Snapshot()}; }

 private:
  Pool(std::string name, Options options, Host host);
  void Publish();

  const std::string name_;
  const Options options_;
  const Host host_;
  Observers observers_;
  std::optional<Registry> registry_;
  OrderQueue orders_;
  BackendSet last_published_;
  PublishedSet published_;
};

using Pools = std::map<std::string, std::unique_ptr<Pool>>;

}  // namespace apilb
