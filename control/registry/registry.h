#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/base/log.h"
#include "control/options.h"
#include "control/registry/backend_table.h"
#include "control/registry/external_drains.h"
#include "control/registry/locality.h"
#include "control/registry/membership.h"
#include "control/registry/order_outcome.h"
#include "control/registry/port_tables.h"
#include "control/registry/rebalancer.h"
#include "control/registry/tracked_backend.h"
#include "control/sources/resolver.h"
#include "dataplane/shared/shared_pool.h"
#include "healthcheck/standing/common_names.h"

namespace apilb {

// What a Registry starts from: the content of the state file, or after a reload all that the
// previous Registry knew.
struct RegistrySnapshot {
  SavedState saved;
  Answers answers;
  // Whether any backend has ever let a probe in. Health::OnProbe uses this.
  bool ever_admitted = false;
  std::vector<BackendSnapshot> backends;
  Rebalancer::Snapshot rebalancer;
  std::vector<BackendSnapshot> extra_ports;
  CommonNames common_names;

  friend bool operator==(const RegistrySnapshot&, const RegistrySnapshot&) = default;
};

// The backends of one pool, with their membership, intent and health. The Pool owns it, and only
// one thread at a time may call it. It reads no clock, and does no I/O except through the log and
// the Locality.
//
// The owner passes in events with Apply and the On... functions. After each batch it calls
// ReviewExternalDrains and RecallDropped, publishes the result of Set to the workers,
// and then calls CloseDue and ForgetFinished.
class Registry {
 public:
  // `options` must be valid. They and `log` must outlive the Registry. `drain_issuer` is what the
  // status and the log call the source of external drains. If it is empty, the pool has no such
  // source, and saved external drains are dropped.
  Registry(const PoolOptions& options, int workers, Locality locality, Log& log,
           const RegistrySnapshot& snapshot, Time now, std::string drain_issuer = "");

  // Carries out an order, and returns whether anything changed. control/server.h lists the errors.
  // `candidates` holds what trial probes have found of backends that the order would add.
  absl::StatusOr<bool> Apply(const Order& order, Time now, const Candidates& candidates = {});
  // Returns what the order would do to clients, without carrying it out.
  OrderOutcome Foresee(const Order& order, const Candidates& candidates) const;
  // Starts a rebalance, and returns how many connections it is going to close.
  absl::StatusOr<uint32_t> Rebalance(Duration over, Time now,
                                     RebalanceScope scope = RebalanceScope::kBestPriority);
  // Returns the note for the reply to a drain or a removal of `addresses`. It names the active
  // backends that may be the same apiserver, and is empty if there are none.
  std::string NoteOfAliases(const std::vector<Address>& addresses) const;
  // Takes the names that clients have asked for. The next OnProbes acts on them.
  void OnAskedNames(const std::vector<NameSamples::Sample>& samples, Time now) {
    common_names_.Add(samples, now);
  }
  // These two also judge the backends anew, by all that probes and clients have shown. So the owner
  // calls them even without reports.
  void OnProbes(const std::vector<ProbeReport>& reports, Time now);
  void OnPortProbes(const std::vector<ProbeReport>& reports, Time now) {
    ports_.OnProbes(reports, locality_.date(), now);
  }
  void OnResolution(const Resolution& resolution, Time now);
  // Takes the cluster's own list of its apiservers.
  void OnDiscovery(const std::vector<Address>& listed, Time now);
  // Replaces all external drains, which external_drains.h explains.
  void OnExternalDrains(const Drains& drains, Time now);
  // Takes the endpoints of the pool's Service.
  void OnEndpoints(const ConfiguredBackends& endpoints, Time now);
  // Call this after the options have changed. Their backends and extra ports must be as before.
  void OnOptions(Time now);
  // Call this when the host's addresses have changed, so that the Locality may answer differently.
  void OnLocalAddresses(Time now);

  // If no backend is usable, brings back the backends that discovery dropped last. Only a backend
  // can supply the cluster's list, so otherwise apilb would never hear of their return.
  void RecallDropped(Time now);
  // Suspends the external drains while they would leave clients no good backend, and resumes them
  // afterwards.
  void ReviewExternalDrains(Time now);

  // Returns the active backends, from which the workers pick.
  BackendSet Set() const;
  BackendSet SetOfPort(uint16_t port) const { return ports_.Set(port, table_); }
  // Closes the connections that are due for an eviction, a drain or a rebalance. Returns when to
  // call again, even if no event comes.
  Time CloseDue(const Cutter& cutter, Time now, Alternatives elsewhere = {});
  // Erases removed backends whose last connection has ended. The result of Set must have been
  // published first, so that no worker can still pick them.
  void ForgetFinished(Time now);

  // The names that need resolving.
  const std::set<std::string>& names() const { return names_; }
  // Whether `spec` is an address, or a name whose look-up an order need not wait for.
  bool HasLookedUp(const BackendSpec& spec) const;
  // Forgets the answers for all but `names`.
  void KeepAnswers(const std::set<std::string>& names);

  bool HasUsable() const;
  // These return all backends, sorted by address, with unresolved names last.
  std::vector<BackendRow> Rows(Time now) const;
  std::vector<BackendStatus> Status(Time now) const;
  // Returns the backends that `spec` stands for, and any of their aliases that hold up a drain.
  // Fails with kNotFound if there are none.
  absl::StatusOr<std::vector<BackendStatus>> StatusOf(const BackendSpec& spec, Time now) const;
  // The addresses of the backends that `spec` stands for, without their aliases.
  std::vector<Address> BackendsOf(const BackendSpec& spec) const;
  // An apiserver with several active addresses gets its clients at the fittest address. If
  // `tracked` is one of the other addresses, this returns the fittest. Otherwise it returns null.
  const TrackedBackend* PreferredAlias(const TrackedBackend& tracked) const;
  RegistrySnapshot Snapshot() const;
  const SavedState& saved() const { return membership_.saved(); }
  const Answers& answers() const { return membership_.answers(); }
  const BackendTable::Backends& backends() const { return table_.backends(); }
  const PortTables& ports() const { return ports_; }
  // Returns the backends and then the extra ports, in the same order as in the Snapshot.
  std::vector<const TrackedBackend*> AllTracked() const;
  const Listings& listings() const { return listings_; }
  // The error of each name's last look-up. It is empty if the look-up worked.
  const std::map<std::string, std::string>& lookup_errors() const { return lookup_errors_; }
  // By name, the addresses that stay although its latest answer lacks them. See AddressesToKeep.
  const Answers& kept_addresses() const { return kept_addresses_; }
  // Whether the cluster's list has been read since the start or the reload.
  bool has_cluster_list() const { return cluster_list_.has_value(); }
  const CommonNames& common_names() const { return common_names_; }
  bool ever_admitted() const { return ever_admitted_; }
  bool HasAddresses(const BackendSpec& spec) const {
    return !membership_.AddressesOf(spec).empty();
  }
  const Rebalancer& rebalancer() const { return rebalancer_; }

 private:
  Listings List(const Membership& membership) const;
  void Reconcile(std::string_view reason, Time now);
  absl::Status CheckTargets(const Order& order, Time now) const;
  Membership After(const Order& order) const;
  absl::Status CheckOutcome(const Order& order, const Listings& next,
                            const Candidates& candidates) const;
  void UseAnswer(const std::string& name, const std::vector<Address>& latest, Time now);
  void JudgeBackends(Time now);
  void ReviewAliases(Time now);
  void ReviewKeptAddresses(Time now);
  void DropUntrustedDiscoveries(Time now);
  void ForgetDiscoveries(const std::vector<Address>& foreign, Time now);
  BackendStatus UnresolvedStatus(const BackendSpec& spec, const Listing& listing) const;
  BackendRow RowOf(const TrackedBackend& tracked, Time now) const;
  int OwnPriorityOf(const TrackedBackend& tracked) const;
  int PriorityOf(const TrackedBackend& tracked) const;

  const PoolOptions& options_;
  const std::string drain_issuer_;
  const Locality locality_;
  Log& log_;

  Membership membership_;
  Listings listings_;  // The result of List(membership_).
  std::set<std::string> names_;
  std::map<std::string, std::string> lookup_errors_;
  Answers kept_addresses_;
  std::optional<std::vector<Address>> cluster_list_;  // The latest list from discovery.
  // Holds each of `listings_.resolved`, and removed backends that still have connections.
  BackendTable table_;
  PortTables ports_;
  bool ever_admitted_;
  Rebalancer rebalancer_;
  CommonNames common_names_;
};

}  // namespace apilb
