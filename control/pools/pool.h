#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/base/recent_count.h"
#include "control/base/warnings.h"
#include "control/config/settings.h"
#include "control/pools/observers.h"
#include "control/pools/order_queue.h"
#include "control/pools/router.h"
#include "control/pools/transparent_paths.h"
#include "control/registry/registry.h"
#include "control/state/state_file.h"
#include "dataplane/shared/backend_set.h"

namespace apilb {

// Who has described a pool. A removed one stays until its last connection has ended.
enum class PoolSource : uint8_t { kConfig, kApi, kRemoved, kService };
inline constexpr auto kPoolSourceNames =
    std::to_array<std::string_view>({"config", "api", "removed", "service"});
constexpr const auto& NamesOf(PoolSource /*any*/) { return kPoolSourceNames; }

// What a removed pool is called once a new one has its name: "NAME~1", or the next that is not
// `taken`.
std::string NameOfFormerPool(const std::string& name,
                             const std::function<bool(const std::string&)>& taken);

struct PoolSnapshot {
  std::string name;
  RegistrySnapshot registry;
  PoolSource source = PoolSource::kConfig;
  Settings settings;  // As ChangedPoolSettings gives them. Empty for the default pool.
  Counts<PoolEvent> events;

  friend bool operator==(const PoolSnapshot&, const PoolSnapshot&) = default;
};

// What the state file keeps of a pool.
SavedPool SavedPoolOf(PoolSource source, const Settings& settings, const SavedState& state);

// Backends that are probed and balanced alike: their registry, the probes and sources that feed it,
// the orders on their way to it, and the sets that the workers pick from. Pools share nothing but
// their Host. One thread at a time may call it.
class Pool {
 public:
  // What it needs of the Server around it. What it points to must outlive it.
  struct Host {
    int workers = 1;
    Locality locality;
    Log& log;
    Notify notify;                    // Advance is due.
    StateFile* state_file = nullptr;  // Null if this pool's state is not kept.
    Observers::Threads* threads = nullptr;
    const Router* router = nullptr;
    std::vector<Address> sources;    // From --source-addresses.
    const Options* fleet = nullptr;  // Null unless this pool obeys --fleet.
  };

  // `options` must be valid. It probes nothing and saves nothing before Advance.
  static absl::StatusOr<std::unique_ptr<Pool>> Start(
      const PoolOptions& options, Host host, const PoolSnapshot& snapshot, Time now,
      CredentialWatch::FirstRead first_read = CredentialWatch::FirstRead::kNow);

  // Takes in what the observers have found and the orders that are due. Then brings the workers,
  // the disk and the observers in line with the registry. Returns when to call again at the latest.
  Time Advance(const Cutter& cutter, Time now);
  // Whether the workers have found something that Advance should see.
  bool HasNewsFromWorkers() const;

  // `done` and `guard` are called from a later Advance.
  void Give(Order order, OrderQueue::Done done, Time now, OrderQueue::Guard guard = {});
  // For such a guard. The `options` have no backends and no ports, and `settings` is their text.
  void Redefine(PoolOptions options, PoolSource source, Settings settings, Time now);
  // How the pool would probe with these options and credentials.
  OrderTrial::Method TrialMethod(const PoolOptions& options, CurrentCredentials credentials) const;
  // These two are for a Service's pool. The second also undoes every order.
  void SetEndpoints(const ConfiguredBackends& endpoints, Time now);
  void Empty(Time now);
  // For a removed one, whose name another needs.
  void Rename(const std::string& name);
  absl::StatusOr<uint32_t> Rebalance(Duration over, RebalanceScope scope, Time now);
  // This host's addresses may have changed. Advance must follow.
  void OnLocalAddresses(Time now);
  bool has_orders() const { return !orders_.empty(); }

  // These three wait briefly for names to resolve, and not past `give_up`.
  // Whether there is a usable backend. It is for a reload, whose clients had better wait than be
  // turned away.
  bool AwaitUsable(Time give_up);
  // Fails if an extra port would take the port of a configured backend.
  absl::Status CheckExtraPorts(Time give_up);
  // Fails if --transparent cannot work for a configured backend.
  absl::Status CheckTransparent(Time give_up);
  // See Observers::Stop. Advance starts them again, and keeps trying if it cannot.
  void StopObservers() { observers_.Stop(); }
  // To be called a moment before that.
  void BeforeReload() { observers_.BeforeReload(); }
  std::vector<CredentialExpiry> expiries() const { return observers_.expiries(); }
  bool observing() const { return observers_.running(); }
  FleetMember* fleet() const { return observers_.fleet(); }

  const std::string& name() const { return name_; }
  PoolSource source() const { return source_; }
  // Whether a frontend or a server name leads clients to this pool.
  bool reachable() const { return host_.router->Reaches(published_.at(0), options_); }
  const Settings& settings() const { return settings_; }
  const PoolOptions& options() const { return options_; }
  Log& log() { return log_; }
  // For its backends, or for one of their extra ports. A port that it lacks has an empty set.
  SharedPool& published(uint16_t extra_port = 0);
  // On all its ports.
  uint32_t connections() const;
  const Registry& registry() const { return *registry_; }
  // Leaves out removed backends whose last connection has ended since Advance.
  std::vector<BackendRow> Rows(Time now);
  // `alone` is whether there is no other pool.
  void AddWarnings(bool alone, Time now, Warnings& warnings);
  PoolSnapshot Snapshot() const;
  SavedPool Saved() const { return SavedPoolOf(source_, settings_, registry_->saved()); }

 private:
  Pool(const PoolSnapshot& snapshot, PoolOptions options, Host host);
  void Publish();
  Time TryPaths(Time now);
  void AwaitNames(const std::function<bool()>& enough, Time give_up);
  void LookAtCounters(Time now);

  std::string name_;
  PoolSource source_;
  Settings settings_;
  PoolOptions options_;
  std::shared_ptr<const Networks> allow_;  // Of `options_`.
  const Host host_;
  Log log_;
  Observers observers_;
  std::optional<Registry> registry_;
  OrderQueue orders_;
  TransparentPaths transparent_;
  std::map<uint16_t, SharedPool> published_;
  RecentCount shed_;
  RecentCount unserved_;  // Although a backend was ready.
  RecentCount out_of_ports_;
};

}  // namespace apilb
