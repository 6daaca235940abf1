#include "control/pools/transparent_paths.h"

#include <algorithm>
#include <set>

#include "control/base/result.h"
#include "control/listen/tcp_sockets.h"

namespace apilb {
namespace {

constexpr Duration kBetweenTrials = std::chrono::seconds(2);
// While a backend is down, a trial cannot tell on which address it will listen.
constexpr Duration kSoonAgain = std::chrono::milliseconds(250);
constexpr Duration kTrialTick = std::chrono::milliseconds(10);

}  // namespace

// A trial cannot detect NAT, since a rule may match only some addresses, such as those of pods.
// A single look is no proof: a connection that waits at a full listen queue has no other end
// either.
void TransparentPaths::Entry::LookForNat(Time now) {
  if (now < next_nat_look) return;
  next_nat_look = now + kBetweenTrials;
  std::optional<Address> source;
  for (const Address& target : outcome.targets) {
    if (!source) source = FindRewrittenSource(target);
  }
  rewritten_ip = source && nat_suspected ? source->ip() : "";
  nat_suspected = source.has_value();
}

Time TransparentPaths::Advance(const Registry& registry, const Locality& locality, Time now) {
  std::set<Address> local;
  for (const TrackedBackend* tracked : registry.AllTracked()) {
    const Address& address = tracked->backend().address();
    if (tracked->listing().intent != Intent::kRemoved && locality.is_local(address)) {
      local.insert(address);
    }
  }
  std::erase_if(entries_, [&local](const auto& item) { return !local.contains(item.first); });
  Time next = kNever;
  for (const Address& backend : local) {
    Entry& entry = entries_[backend];
    if (!entry.trial && now >= entry.next_trial) entry.trial.emplace(backend);
    if (const auto outcome = entry.trial ? entry.trial->Advance(now) : std::nullopt) {
      // One lost packet, as at a full listen queue, must not give up a path that has worked.
      const bool worked = !entry.outcome.targets.empty();
      entry.doubted = worked && !outcome->fault.empty() && !entry.doubted;
      if (!entry.doubted && (outcome->conclusive || !worked)) entry.outcome = *outcome;
      entry.trial.reset();
      entry.LookForNat(now);
      entry.next_trial =
          now + (outcome->backend_down || entry.doubted ? kSoonAgain : kBetweenTrials);
    }
    next = std::min(next, entry.trial ? now + kTrialTick : entry.next_trial);
  }
  return next;
}

void TransparentPaths::OnRoutesChanged() {
  for (auto& [backend, entry] : entries_) entry.next_trial = kLongAgo;
}

bool TransparentPaths::settled() const {
  return std::ranges::none_of(entries_, [](auto& item) { return item.second.trial.has_value(); });
}

std::vector<TransparentPath> TransparentPaths::paths() const {
  std::vector<TransparentPath> paths;
  for (const auto& [backend, entry] : entries_) {
    for (const Address& target : entry.outcome.targets) paths.push_back({backend, target});
  }
  return paths;
}

// Only backends of the config count. One that an order or discovery added must not keep apilb from
// starting.
absl::Status TransparentPaths::fault(const Registry& registry) const {
  APILB_RETURN_IF_ERROR(CheckTransparentRight());
  for (const auto& [backend, entry] : entries_) {
    const auto tracked = registry.backends().find(backend);
    if (!entry.outcome.fault.empty() && tracked != registry.backends().end() &&
        tracked->second.listing().source == Source::kConfig) {
      return absl::FailedPreconditionError(entry.outcome.fault);
    }
  }
  return absl::OkStatus();
}

void TransparentPaths::AddWarnings(const Registry& registry, Warnings& warnings) const {
  const auto warn = [&warnings](const std::string& why) {
    warnings.Add(WarningKind::kNotTransparent, "clients appear with apilb's address: " + why);
  };
  if (const absl::Status right = CheckTransparentRight(); !right.ok()) {
    return warn(std::string(right.message()));
  }
  if (entries_.empty() && !registry.listings().resolved.empty()) {
    warn("no backend is on this host; use --send-proxy toward an apilb beside each backend");
  }
  for (const auto& [backend, entry] : entries_) {
    if (!entry.outcome.fault.empty()) warn(entry.outcome.fault);
    if (!entry.rewritten_ip.empty()) {
      warn("a NAT rule rewrites " + entry.rewritten_ip + " on its way to " + backend.ToString() +
           "; run apilb --add-routes again, or exempt what leaves through lo from that rule");
    }
    if (!entry.outcome.conclusive)
      warn(backend.ToString() + " takes no connection to try the path");
  }
}

}  // namespace apilb
