#include "healthcheck/standing/standing.h"

namespace apilb {

Fitness FitnessOf(const Health& health, const CheckOptions& check, bool has_fault) {
  const Health::Snapshot& known = health.snapshot();
  if (known.state == HealthState::kUnknown) return Fitness::kUnprobed;
  // A host that accepts no connection is gone, unless its last handshake was as slow as this one.
  const bool may_be_slow =
      known.passes > 0 || known.stall == Stall::kHandshake ||
      (known.stall == Stall::kConnect && known.memory.handshake_time >= check.connect_timeout);
  const bool slow = known.state == HealthState::kUnreachable && may_be_slow &&
                    known.memory.silence < check.timeout;
  if (known.certificate_invalid || (!slow && Rank(known.state) > kWorstUsableRank)) {
    return Fitness::kUnusable;
  }
  const bool ails = has_fault || Rank(known.state) >= Rank(HealthState::kUnready);
  if (!health.trusted()) return ails ? Fitness::kUnverifiedAiling : Fitness::kUnverified;
  return slow ? Fitness::kSlow : ails ? Fitness::kAiling : Fitness::kWell;
}

}  // namespace apilb
