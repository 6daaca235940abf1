#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "control/base/log.h"
#include "control/registry/closing_plan.h"
#include "control/registry/membership.h"
#include "control/status.h"
#include "dataplane/shared/backend.h"
#include "healthcheck/probe/health.h"
#include "healthcheck/probe/verdict.h"
#include "healthcheck/standing/eviction.h"
#include "healthcheck/standing/suspicion.h"

namespace apilb {

// Upper bounds of the probe latency histogram. One more bucket holds the rest.
inline constexpr auto kProbeLatencyBounds = std::to_array<std::chrono::microseconds>(
    {std::chrono::milliseconds(1), std::chrono::milliseconds(5), std::chrono::milliseconds(25),
     std::chrono::milliseconds(100), std::chrono::milliseconds(250), std::chrono::seconds(1),
     std::chrono::milliseconds(2500), std::chrono::seconds(5)});

// What the control thread counts for a backend.
enum class ProbeEvent : uint8_t { kHealthChange };
inline constexpr auto kProbeEventNames = std::to_array<std::string_view>({"health_change"});
constexpr const auto& NamesOf(ProbeEvent /*any*/) { return kProbeEventNames; }

struct ProbeTotals {
  Counts<ProbeEvent> events;
  std::array<uint64_t, kProbeLatencyBounds.size() + 1> latency{};  // Not cumulative.
  Duration latency_sum{};

  friend bool operator==(const ProbeTotals&, const ProbeTotals&) = default;
};

// All that is known of a backend, as a plain value.
struct BackendSnapshot {
  Address address;
  Listing listing;
  Health::Snapshot health;
  Eviction::Snapshot eviction;
  ClosingPlan closing;
  BackendTotals totals;
  ProbeTotals probes;
  Time last_heard = kLongAgo;  // When it last sent a client a byte.
  Suspicion::Snapshot suspicion;
  Counts<Fate> fates;
  bool down_in_drain = false;  // It has been down since its drain began.

  friend bool operator==(const BackendSnapshot&, const BackendSnapshot&) = default;
};

// A backend as status and metrics show it.
struct BackendRow {
  BackendStatus status;
  bool resolved = false;  // A name without an address has no counters.
  BackendTotals totals;
  ProbeTotals probes;
  Counts<Fate> fates;
  int64_t certificate_expiry = 0;  // See Health::Snapshot.
  std::string pool;                // Empty for the default one.
  bool is_extra_port = false;
};

// Whether new clients can be expected to work there.
inline bool IsUsable(Intent intent, HealthState health) {
  return intent == Intent::kActive && Rank(health) <= kWorstUsableRank;
}

// What closing connections needs from the data plane. See DataPlane for the two calls.
struct Cutter {
  std::function<size_t(const Backend&, size_t count, CloseReason)> cut;
  std::function<Time(const Backend&)> last_heard;
};

// One backend of the Registry: what is wanted of it, what probes found, what became of its
// clients, and the closes that follow. Each change gets a line in the log.
class TrackedBackend {
 public:
  TrackedBackend(const BackendSnapshot& snapshot, int workers, Log& log);

  // `reason` says what led to a change.
  void SetListing(const Listing& listing, std::string_view reason);
  void OnProbe(const ProbeReport& report, const CheckOptions& check, bool ever_admitted, Time now);
  // Its part in a round of Suspicion::Judge, with the evidence since the last, and the outcome.
  Suspicion::Case OpenCase(bool in_service, int priority);
  void CloseCase(const Suspicion::Case& judged);
  // `best` is the best prospect among the active backends of its table.
  void CompareWith(Health::Prospect best, const CheckOptions& check);
  // For one that is no longer probed.
  void ForgetHealth(Time now);

  // These two return whether that is news. Of two deadlines, the earlier holds.
  bool CloseAll();
  bool CloseBy(Time deadline, Time now);
  void CancelDeadline() { closing_.drain.reset(); }
  // The same for a fleet's drain. One that is in force already runs on.
  void SetFleetDeadline(std::optional<Duration> deadline, Time now);
  void SetRebalance(const std::optional<CloseSchedule>& schedule) { closing_.rebalance = schedule; }
  const Counts<Fate>& fates() const { return fates_; }
  // Closes what is due, and returns when to call again.
  Time CloseDue(Alternatives alternatives, const CheckOptions& check, const Cutter& cutter,
                Time now);

  bool active() const { return listing_.intent == Intent::kActive; }
  // Whether new clients can be expected to work there. A backend that is slow, or that fails
  // apilb's CA, is usable only as the last resort.
  bool usable() const {
    return IsUsable(listing_.intent, health_.state()) || (active() && last_resort_);
  }
  // Usable, and not failing apilb's CA, so that apilb's own requests can go there too.
  bool usable_and_trusted() const { return usable() && health_.trusted(); }
  // Removed, and its last connection has ended.
  bool finished() const {
    return listing_.intent == Intent::kRemoved && backend_.connections() == 0;
  }
  // Whether a round could find something that the last did not.
  bool has_news() const {
    return backend_.evidence().has_news() || suspect() || !health_.snapshot().fresh_failure.empty();
  }
  bool suspect() const { return suspicion_.suspect(); }
  bool rebalancing() const { return closing_.rebalance.has_value(); }
  bool closing_all() const { return closing_.remove && backend_.connections() > 0; }

  Backend& backend() const { return backend_; }
  const Listing& listing() const { return listing_; }
  const Health& health() const { return health_; }
  BackendRow Row(Time now) const;
  BackendSnapshot Snapshot() const;

 private:
  Eviction::Action DecideEviction(Alternatives alternatives, const CheckOptions& check,
                                  const Cutter& cutter, Time now);
  Time LastHeard() const;
  CloseSchedule ScheduleDrain(Time deadline, Time now);
  void PlanCloses(Eviction::Action action, Time now);
  std::string address() const { return backend_.address().ToString(); }

  Log& log_;
  mutable Backend backend_;  // The workers change it at any time.
  Listing listing_;
  Health health_;
  Eviction eviction_;
  ClosingPlan closing_;
  ProbeTotals probes_;
  Suspicion suspicion_;
  bool announced_suspect_;
  Time peers_checked_by_ = kLongAgo;  // See Suspicion::Case.
  Counts<Fate> fates_;
  bool down_in_drain_;
  bool last_resort_ = false;
  const Time heard_before_reload_;
  Time confirmed_at_ = kLongAgo;  // When the data plane was last asked what it has heard.
  Time confirmed_heard_ = kLongAgo;
};

// The part of a backend's status that its listing gives.
BackendStatus StatusOfListing(std::string address, const Listing& listing);

}  // namespace apilb
