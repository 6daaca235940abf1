#include "healthcheck/eviction.h"

#include <algorithm>

namespace apilb {
namespace {

// When apilb's own network comes back, backends are heard again up to a handshake apart. The first
// must not get the others evicted.
constexpr Duration kAlternativeMustLast = std::chrono::seconds(2);

void TrackSince(Time& since, bool holds, Time now) {
  since = holds ? std::min(since, now) : kNever;
}

bool HasLasted(Time since, Duration span, Time now) { return since <= now - span; }

}  // namespace

Eviction::Action Eviction::Decide(const Health& health, Time last_heard, Alternatives alternatives,
                                  const CheckOptions& options, Time now) {
  const Health::Snapshot& found = health.snapshot();
  TrackSince(known_.alternative_since, alternatives.ready || alternatives.unauthorized, now);
  TrackSince(known_.alone_since,
             found.state == HealthState::kUnready && found.etcd_failed && alternatives.ready, now);

  // Both actions rest on what probes saw and not on the clock alone, which runs on while apilb is
  // paused or cannot probe.
  const Duration evict_after = options.evict_after;
  if (evict_after > Duration::zero() && found.state == HealthState::kUnreachable &&
      found.silence >= evict_after && HasLasted(last_heard, evict_after, now) &&
      HasLasted(known_.alternative_since, std::min(evict_after, kAlternativeMustLast), now)) {
    return Action::kEvict;
  }
  if (options.evict_unready_after > Duration::zero() &&
      HasLasted(known_.alone_since, options.evict_unready_after, found.probed_at)) {
    return Action::kMoveOff;
  }
  return Action::kKeep;
}

}  // namespace apilb
