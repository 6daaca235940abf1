#include "control/registry/external_drains.h"

#include <algorithm>
#include <map>
#include <utility>

namespace apilb {
namespace {

void KeepEarlier(std::optional<Duration>& kept, std::optional<Duration> other) {
  if (other && (!kept || *other < *kept)) kept = other;
}

}  // namespace

void ApplyExternalDrains(const Membership& membership, const BackendTable& table,
                         Listings& listings) {
  for (const auto& [spec, deadline] : membership.saved().external_drains) {
    for (const Address& address : listings.WithAliases(membership.AddressesOf(spec))) {
      const auto found = listings.resolved.find(address);
      const Intent intent =
          found != listings.resolved.end() ? found->second.intent : Intent::kRemoved;
      if (intent == Intent::kRemoved && !table.backends().contains(address)) continue;
      ExternalDrain& drain = listings.external[address];
      drain.also_local = intent == Intent::kDraining;
      drain.removed = intent == Intent::kRemoved;
      KeepEarlier(drain.deadline, deadline);
    }
  }
  listings.external_suspended = MustSuspendExternalDrains(listings, table);
  if (listings.external_suspended) return;
  for (const auto& [address, drain] : listings.external) {
    if (!drain.removed) listings.resolved.at(address).intent = Intent::kDraining;
  }
}

bool MustSuspendExternalDrains(const Listings& listings, const BackendTable& table) {
  const BackendTable::Backends& backends = table.backends();
  std::optional<Fitness> drained;
  for (const auto& [address, drain] : listings.external) {
    if (drain.also_local) continue;
    if (drain.removed && (!backends.contains(address) || backends.at(address).finished())) continue;
    drained = std::min(drained.value_or(Fitness::kUnusable),
                       drain.removed ? Fitness::kUnusable : AtBest(table.FitnessOf(address)));
  }
  if (!drained) return false;
  Fitness others = Fitness::kUnusable;
  for (const auto& [address, listing] : listings.resolved) {
    if (listing.intent != Intent::kActive || listings.external.contains(address)) continue;
    others = std::min(others, AtBest(table.FitnessOf(address)));
  }
  return others == Fitness::kUnusable || *drained < others;
}

void SetExternalDeadlines(const Listings& listings, BackendTable& table, PortTables& ports,
                          Time now) {
  // Several apiservers on one machine share its extra ports.
  struct Wanted {
    std::optional<Duration> deadline;
    bool drained_locally = false;
  };
  std::map<TrackedBackend*, Wanted> wanted;
  for (auto& [address, tracked] : table.backends()) {
    const bool removed = tracked.listing().intent == Intent::kRemoved;
    const auto drain = listings.external.find(address);
    const bool ordered = drain != listings.external.end();
    std::vector<TrackedBackend*> machine = ports.Beside(address);
    machine.push_back(&tracked);
    for (TrackedBackend* each : machine) {
      if (removed != (each->listing().intent == Intent::kRemoved)) continue;
      wanted[each].drained_locally |= !ordered || removed || drain->second.also_local;
      if (ordered && !listings.external_suspended) {
        KeepEarlier(wanted[each].deadline, drain->second.deadline);
      }
    }
  }
  for (const auto& [tracked, plan] : wanted) {
    tracked->SetExternalDeadline(plan.deadline, now);
    if (!plan.drained_locally) tracked->CancelDeadline();
  }
}

}  // namespace apilb
