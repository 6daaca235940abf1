#include "healthcheck/standing/eviction.h"

#include <algorithm>

namespace apilb {
namespace {

// When apilb's own network comes back, backends are heard again up to a handshake apart. The first
// must not get the others evicted.
constexpr Duration kAlternativeMustLast = std::chrono::seconds(2);
// How long a silence lasts before the alternatives must prove that they are alive. By then a
// backend that is merely late has completed a handshake, and kAlternativeMustLast still fits in
// before the default --evict-after is over.
constexpr Duration kDoubtAfter = std::chrono::milliseconds(1500);

void TrackSince(Time& since, bool holds, Time now) {
  since = holds ? std::min(since, now) : kNever;
}

bool HasLasted(Time since, Duration span, Time now) { return since <= now - span; }

}  // namespace

void Alternatives::Add(const Health& health) {
  if (!health.in_service()) return;
  const Health::Snapshot& found = health.snapshot();
  answered_at = std::max(answered_at, health.answered_at());
  (found.state == HealthState::kReady ? ready : unauthorized) = true;
  if (found.state == HealthState::kReady && found.failures == 0) {
    passed_at = std::max(passed_at, found.probed_at);
  }
}

bool Eviction::DoubtsAlternatives(const Health& health, Alternatives alternatives,
                                  const CheckOptions& options) {
  const Health::Snapshot& found = health.snapshot();
  const Duration limit = std::min(kDoubtAfter, options.evict_after / 2);
  const Duration silence = std::max(found.silence, found.memory.silence);
  if (limit == Duration::zero() || silence < limit) return false;
  const Time began = (silence == found.silence ? found.probed_at : found.noted_at) - silence;
  // An answer from just after the silence began proves nothing: its probe may have been sent
  // together with the unanswered one, before the network failed.
  return alternatives.answered_at < began + limit / 3;
}

Eviction::Action Eviction::Decide(const Health& health, Time last_heard, Alternatives alternatives,
                                  const CheckOptions& options, Time now) {
  const Health::Snapshot& found = health.snapshot();
  TrackSince(known_.alternative_since,
             (alternatives.ready || alternatives.unauthorized) &&
                 !DoubtsAlternatives(health, alternatives, options),
             now);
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
      HasLasted(known_.alone_since, options.evict_unready_after,
                std::min(found.probed_at, alternatives.passed_at))) {
    return Action::kMoveOff;
  }
  return Action::kKeep;
}

}  // namespace apilb
