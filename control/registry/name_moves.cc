#include "control/registry/name_moves.h"

#include <algorithm>
#include <tuple>

#include "dataplane/shared/backend_set.h"

namespace apilb {
namespace {

// Whether an address that is `fresh` works well enough to take over from one that is `old`. An old
// address that is down or unready may only be restarting, so its fitness does not lower the bar.
// Only a stale CA does, since then no address can verify.
bool Replaces(Fitness fresh, Fitness old) {
  const bool ca_may_be_stale = old == Fitness::kUnverified || old == Fitness::kUnverifiedAiling;
  return fresh == Fitness::kWell || (fresh == Fitness::kUnverified && ca_may_be_stale);
}

// Orders backends by how much they are worth keeping, with the best first.
auto WorthKeeping(const TrackedBackend& tracked, Fitness fitness) {
  const Health::Snapshot& health = tracked.health().snapshot();
  const bool has_answered =
      tracked.findings().certificate.seen() || tracked.backend().count(BackendEvent::kCommit) > 0;
  return std::tuple(fitness, !has_answered, -health.since.time_since_epoch());
}

}  // namespace

std::vector<Address> AddressesToKeep(const std::string& name, const std::vector<Address>& current,
                                     const std::vector<Address>& latest,
                                     const BackendTable& table) {
  std::vector<Address> unreplaced;
  for (const auto& [address, tracked] : table.backends()) {
    const Address ip = address.WithPort(0);
    if (tracked.listing().name != name || tracked.listing().intent == Intent::kRemoved ||
        std::ranges::count(latest, ip) > 0 || std::ranges::count(current, ip) == 0) {
      continue;
    }
    const auto replaces_it = [&, &old = address](const Address& other) {
      return Replaces(table.FitnessOf(other.WithPort(old.port())), table.FitnessOf(old));
    };
    if (std::ranges::none_of(latest, replaces_it)) unreplaced.push_back(address);
  }
  std::ranges::stable_sort(unreplaced, {}, [&table](const Address& address) {
    return WorthKeeping(table.backends().at(address), table.FitnessOf(address));
  });
  std::vector<Address> kept;
  size_t unusable = 0;
  for (const Address& address : unreplaced) {
    if (std::ranges::count(kept, address.WithPort(0)) > 0) continue;
    unusable += table.FitnessOf(address) == Fitness::kUnusable ? 1 : 0;
    if (kept.size() == kMaxBackends || unusable > kMaxUnusableKept) break;
    kept.push_back(address.WithPort(0));
  }
  std::ranges::sort(kept);
  return kept;
}

}  // namespace apilb
