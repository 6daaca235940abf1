#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/base/log.h"
#include "control/options.h"
#include "control/registry/backend_table.h"
#include "control/registry/fleet_drains.h"
#include "control/registry/membership.h"
#include "control/registry/order_outcome.h"
#include "control/registry/port_tables.h"
#include "control/registry/rebalancer.h"
#include "control/registry/tracked_backend.h"
#include "control/sources/resolver.h"
#include "dataplane/shared/backend_set.h"

namespace apilb {

// Where a Registry starts from: the state file alone, or all that a previous one knew.
// What a FleetMember must still know after a reload.
struct FleetMemory {
  std::string fleet;                    // Whose orders it has read, if any.
  std::vector<std::string> rebalances;  // The times of the latest that it has seen.
  std::string lease;                    // The path of the Lease that it may have written.

  friend bool operator==(const FleetMemory&, const FleetMemory&) = default;
};

struct RegistrySnapshot {
  SavedState saved;
  Answers answers;
  bool ever_admitted = false;  // See Health::OnProbe.
  std::vector<BackendSnapshot> backends;
  Rebalancer::Snapshot rebalancer;
  std::vector<BackendSnapshot> extra_ports;
  FleetMemory fleet;

  friend bool operator==(const RegistrySnapshot&, const RegistrySnapshot&) = default;
};

// What a Registry needs to know of this host.
struct Locality {
  std::function<bool(const Address&)> is_local;
  std::function<bool(const Address&)> is_frontend;  // Connecting to it would reach apilb itself.
  std::function<bool(const Address&)> is_listener;  // The same, with the admin port.
};

// Every backend, with its membership, intent and health. It does no I/O but the log, and reads no
// clock. Its owner hands it events, and after them calls ReviewFleetDrains, RecallDropped and
// JudgeClients, publishes Set, then calls CloseDue and ForgetFinished.
class Registry {
 public:
  // `options` must be valid. They and `log` must outlive it.
  Registry(const PoolOptions& options, int workers, Locality locality, Log& log,
           const RegistrySnapshot& snapshot, Time now, bool in_fleet = false);

  // Returns whether anything changed. Server lists the errors.
  absl::StatusOr<bool> Apply(const Order& order, Time now, const Candidates& candidates = {});
  // What the order would do to clients. It changes nothing.
  OrderOutcome Foresee(const Order& order, const Candidates& candidates) const;
  // Returns how many connections it is going to close.
  absl::StatusOr<uint32_t> Rebalance(Duration over, Time now,
                                     RebalanceScope scope = RebalanceScope::kBestPriority);
  // After a drain or a removal, says which active backends are or may be the same apiserver as
  // one of `addresses`. Empty if there are none.
  std::string NoteOfAliases(const std::vector<Address>& addresses) const;
  void OnProbe(const ProbeReport& report, Time now);
  void OnPortProbe(const ProbeReport& report, Time now) { ports_.OnProbe(report, now); }
  void OnResolution(const Resolution& resolution, Time now);
  // The cluster's own list of its apiservers.
  void OnDiscovery(const std::vector<Address>& listed, Time now);
  void OnFleetDrains(const std::map<BackendSpec, std::optional<Duration>>& drains, Time now);
  // Those of the pool's Service.
  void OnEndpoints(const ConfiguredBackends& endpoints, Time now);
  // The options have changed, but not their backends or extra ports.
  void OnOptions(Time now);
  // The Locality may now give other answers.
  void OnLocalAddresses(Time now);

  // If no backend is usable, brings back those that discovery dropped last. Only a backend can give
  // the cluster's list, so otherwise apilb would never hear of their return.
  void RecallDropped(Time now);
  // Suspends the fleet's drains while they would leave the clients no good backend, or resumes
  // them.
  void ReviewFleetDrains(uint64_t unanswered, Time now);
  // Weighs what has become of clients. Returns when to call again, even if no event comes.
  Time JudgeClients(Time now);

  // The active backends.
  BackendSet Set() const;
  BackendSet SetOfPort(uint16_t port) const { return ports_.Set(port, table_); }
  // Evicts, and paces closes. Returns when to call again, even if no event comes.
  // `elsewhere` is where evicted clients could go, apart from the active backends here.
  Time CloseDue(const Cutter& cutter, Time now, Alternatives elsewhere = {});
  // Lets go of removed backends whose last connection has ended. Set must have been published.
  void ForgetFinished(Time now);

  // The names that need resolving.
  const std::set<std::string>& names() const { return names_; }
  // Whether an order that names `spec` would know all that a look-up can tell it.
  bool HasLookedUp(const BackendSpec& spec) const;
  // Forgets the answers for all but `names`.
  void KeepAnswers(const std::set<std::string>& names);

  bool HasUsable() const;
  // By address, with unresolved names last.
  std::vector<BackendRow> Rows(Time now) const;
  std::vector<BackendStatus> Status(Time now) const;
  // Those that `spec` stands for, or kNotFound.
  absl::StatusOr<std::vector<BackendStatus>> StatusOf(const BackendSpec& spec, Time now) const;
  // The addresses of the backends that `spec` stands for, without their aliases.
  std::vector<Address> BackendsOf(const BackendSpec& spec) const;
  // An apiserver with several active addresses gets its clients at the fittest. For each of the
  // others this returns that one, and otherwise null.
  const TrackedBackend* PreferredAlias(const TrackedBackend& tracked) const;
  RegistrySnapshot Snapshot() const;
  const SavedState& saved() const { return membership_.saved(); }
  const Answers& answers() const { return membership_.answers(); }
  const BackendTable::Backends& backends() const { return table_.backends(); }
  const PortTables& ports() const { return ports_; }
  // Those of both, in the order of the Snapshot.
  std::vector<const TrackedBackend*> AllTracked() const;
  const Listings& listings() const { return listings_; }
  // By name. Empty for one whose last look-up worked.
  const std::map<std::string, std::string>& lookup_errors() const { return lookup_errors_; }
  // By name, the addresses that stay although its latest answer lacks them. See AddressesToKeep.
  const Answers& kept_addresses() const { return kept_addresses_; }
  // Whether the cluster's list has been read since the start or the reload.
  bool has_cluster_list() const { return cluster_list_.has_value(); }
  bool ever_admitted() const { return ever_admitted_; }
  bool HasAddresses(const BackendSpec& spec) const {
    return !membership_.AddressesOf(spec).empty();
  }
  const Rebalancer& rebalancer() const { return rebalancer_; }
  FleetMemory& fleet_memory() { return fleet_memory_; }  // It only keeps this.

 private:
  Listings List(const Membership& membership) const;
  void Reconcile(std::string_view reason, Time now);
  absl::Status CheckTargets(const Order& order, Time now) const;
  Membership After(const Order& order) const;
  absl::Status CheckOutcome(const Order& order, const Listings& next,
                            const Candidates& candidates) const;
  void UseAnswer(const std::string& name, const std::vector<Address>& latest, Time now);
  void ReviewAliases(Time now);
  void ReviewKeptAddresses(Time now);
  void DropUntrustedDiscoveries(Time now);
  void ForgetDiscoveries(const std::vector<Address>& foreign, Time now);
  BackendStatus UnresolvedStatus(const BackendSpec& spec, const Listing& listing) const;
  BackendRow RowOf(const TrackedBackend& tracked, Time now) const;
  int OwnPriorityOf(const TrackedBackend& tracked) const;
  int PriorityOf(const TrackedBackend& tracked) const;

  const PoolOptions& options_;
  const bool in_fleet_;
  const Locality locality_;
  Log& log_;

  Membership membership_;
  Listings listings_;  // Of `membership_`.
  std::set<std::string> names_;
  std::map<std::string, std::string> lookup_errors_;
  Answers kept_addresses_;
  std::optional<std::vector<Address>> cluster_list_;  // The latest.
  // Holds each of `listings_.resolved`, and removed backends that still have connections.
  BackendTable table_;
  PortTables ports_;
  bool ever_admitted_;
  Rebalancer rebalancer_;
  FleetMemory fleet_memory_;
  FailingClients failing_clients_;
};

}  // namespace apilb
