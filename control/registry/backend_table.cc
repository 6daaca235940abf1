#include "control/registry/backend_table.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "healthcheck/probe/pace.h"

namespace apilb {

void BackendTable::Restore(const BackendSnapshot& snapshot) {
  backends_.try_emplace(snapshot.address, snapshot, workers_, log_);
}

void BackendTable::Reconcile(const std::map<Address, Listing>& listed, std::string_view reason,
                             Time now) {
  for (auto& [address, tracked] : backends_) {
    const auto found = listed.find(address);
    Listing removed = tracked.listing();
    removed.intent = Intent::kRemoved;
    tracked.SetListing(found != listed.end() ? found->second : removed, reason);
  }
  for (const auto& [address, listing] : listed) {
    if (backends_.contains(address)) continue;
    Restore({address, listing, Health(now).snapshot()});
    log_.Info("backend_added", {{"backend", address.ToString()},
                                {"source", Name(listing.source)},
                                {"intent", Name(listing.intent)},
                                {"reason", reason}});
  }
}

void BackendTable::OnProbe(const ProbeReport& report, bool ever_admitted, Time now) {
  const auto found = backends_.find(report.backend);
  if (found == backends_.end() || found->second.finished()) return;
  found->second.OnProbe(report, check_, ever_admitted, now);
}

Fitness BackendTable::FitnessOf(const Address& address) const {
  const auto found = backends_.find(address);
  if (found == backends_.end()) return Fitness::kUnprobed;
  return found->second.standing().fitness;
}

void BackendTable::JudgeAll(const std::vector<std::string>& names, const Amend& amend, int64_t date,
                            Time now) {
  std::vector<Judge::Case> cases;
  cases.reserve(backends_.size());
  for (auto& [address, tracked] : backends_) {
    cases.push_back(tracked.OpenCase(check_, names, now));
    if (amend) amend(tracked, cases.back());
  }
  judge_.Round(cases, date);
  auto judged = cases.begin();
  for (auto& [address, tracked] : backends_) tracked.CloseCase(*judged++);
}

Time BackendTable::CloseDue(const Cutter& cutter, Time now, Alternatives elsewhere,
                            const std::function<bool(const Address&)>& takes_clients) {
  // Every active backend is added, even the one that is being judged. That is safe, because a
  // backend that is healthy enough to be an alternative is never evicted or moved off.
  Alternatives alternatives = elsewhere;
  for (const auto& [address, tracked] : backends_) {
    if (tracked.active() && !tracked.standing().refused &&
        (!takes_clients || takes_clients(address))) {
      alternatives.Add(tracked.health());
    }
  }
  Time next = kNever;
  bool in_doubt = false;
  for (auto& [address, tracked] : backends_) {
    next = std::min(next, tracked.CloseDue(alternatives, check_, cutter, now));
    in_doubt |= tracked.backend().connections() > 0 &&
                Eviction::DoubtsAlternatives(tracked.health(), alternatives, check_);
  }
  if (in_doubt) AskAlternatives(now);
  return next;
}

// Requests early probes of the backends in service, so that an eviction can rely on fresh results.
void BackendTable::AskAlternatives(Time now) {
  if (now < asked_at_ + GapWhileAwaited(check_)) return;
  asked_at_ = now;
  for (const auto& [address, tracked] : backends_) {
    if (tracked.active() && tracked.health().in_service()) tracked.backend().RequestProbe();
  }
}

void BackendTable::ForgetFinished(const std::function<bool(const Address&)>& keep, Time now) {
  for (auto next = backends_.begin(); next != backends_.end();) {
    const auto item = next++;
    if (!item->second.finished()) continue;
    if (keep(item->first)) {
      item->second.ForgetHealth(now);
    } else {
      log_.Info("backend_gone", {{"backend", item->first.ToString()},
                                 {"reason", "removed, and it has no connections"}});
      backends_.erase(item);
    }
  }
}

}  // namespace apilb
