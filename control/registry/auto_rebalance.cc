#include "control/registry/auto_rebalance.h"

#include <algorithm>

#include "control/specs.h"

namespace apilb {
namespace {

// A backend counts as heavy or light when it differs from its share by at least this fraction of
// the share, and by at least this many connections.
constexpr double kClearPart = 0.25;
constexpr double kClearCount = 4;
// Earlier rounds are forgotten once the load has been even for this many times the present wait.
constexpr int kCalmWaits = 10;

Duration DoubledWait(Duration wait, uint32_t times) {
  for (; times > 0 && wait < kMaxDuration; --times) wait *= 2;
  return wait;
}

}  // namespace

AutoRebalance::Finding AutoRebalance::Look(std::span<const Portion> portions, Duration after,
                                           Time now) {
  Follow(portions, now);
  const Duration wait = DoubledWait(after, known_.rounds);
  const Duration lasted = now - known_.since;
  if (even()) {
    if (lasted >= after) known_.closed = 0;
    if (lasted >= kCalmWaits * wait) known_.rounds = 0;
    return Finding::kWait;
  }
  if (lasted < wait) return Finding::kWait;
  return LastRoundHelped(portions) ? Finding::kDue : Finding::kFutile;
}

void AutoRebalance::Pause() {
  known_.since = kNever;
  known_.closed = 0;
}

void AutoRebalance::Begin(std::span<const Portion> portions) {
  ++known_.rounds;
  known_.closed = 0;
  known_.lacking.clear();
  for (const Portion& portion : portions) {
    known_.closed += portion.closing();
    if (portion.load.connections < portion.share) {
      known_.lacking[portion.address] = portion.load.connections;
    }
  }
  known_.since = kNever;
}

void AutoRebalance::Follow(std::span<const Portion> portions, Time now) {
  std::map<Address, uint32_t> weights;
  std::set<Address> heavy;
  std::set<Address> light;
  for (const Portion& portion : portions) {
    if (!portion.takes_clients) {
      // A backend of a worse priority is heavy with even one client. An apilb on a node has only a
      // few clients, and each of them belongs on the preferred apiserver.
      if (portion.closing() > 0) heavy.insert(portion.address);
      continue;
    }
    weights[portion.address] = portion.load.weight;
    const double margin = std::max(kClearCount, kClearPart * portion.share);
    if (portion.load.connections >= portion.share + margin) heavy.insert(portion.address);
    if (portion.load.connections <= portion.share - margin) light.insert(portion.address);
  }
  if (weights != known_.weights) {
    known_.weights = std::move(weights);
    Pause();
  }
  const bool stays_even = even() && heavy.empty() && light.empty();
  std::erase_if(known_.heavy, [&heavy](const Address& one) { return !heavy.contains(one); });
  std::erase_if(known_.light, [&light](const Address& one) { return !light.contains(one); });
  if (known_.since != kNever && (stays_even || !even())) return;
  known_.since = now;
  known_.heavy = std::move(heavy);
  known_.light = std::move(light);
}

bool AutoRebalance::LastRoundHelped(std::span<const Portion> portions) const {
  uint64_t arrived = 0;
  for (const Portion& portion : portions) {
    const auto before = known_.lacking.find(portion.address);
    if (before == known_.lacking.end()) continue;
    arrived += portion.load.connections - std::min(portion.load.connections, before->second);
  }
  return 2 * arrived >= known_.closed;
}

}  // namespace apilb
