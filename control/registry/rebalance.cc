#include "control/registry/rebalance.h"

#include <algorithm>
#include <limits>

namespace apilb {
namespace {

// Finds the backends whose share by weight would exceed their limit. Those are `full` and get
// exactly their limit. `connections` and `weights` are what remains for the other backends.
struct Division {
  Division(std::span<const WeightedLoad> loads, uint64_t arriving)
      : full(loads.size()), connections(arriving) {
    for (const WeightedLoad& load : loads) {
      connections += load.connections;
      weights += load.weight;
    }
    // The excess of a full backend raises the shares of the rest, which may fill another.
    for (bool again = true; again;) {
      again = false;
      for (size_t i = 0; i < loads.size(); ++i) {
        const uint32_t limit = loads[i].limit;
        if (full[i] || limit == 0 || connections * loads[i].weight <= limit * weights) continue;
        full[i] = again = true;
        connections -= std::min<uint64_t>(connections, limit);
        weights -= loads[i].weight;
      }
    }
  }

  std::vector<bool> full;
  uint64_t connections;
  uint64_t weights = 0;
};

}  // namespace

std::vector<uint32_t> ConnectionsToKeep(std::span<const WeightedLoad> loads, uint64_t arriving) {
  const auto [full, connections, weights] = Division(loads, arriving);
  uint64_t left_over = connections;
  for (size_t i = 0; i < loads.size(); ++i) {
    if (!full[i]) left_over -= connections * loads[i].weight / weights;
  }

  // Rounding the shares down leaves some connections over. They go to backends that would otherwise
  // have to close one.
  std::vector<uint32_t> keep;
  for (size_t i = 0; i < loads.size(); ++i) {
    const WeightedLoad& load = loads[i];
    uint64_t share = full[i] ? load.limit : connections * load.weight / weights;
    if (!full[i] && left_over > 0 && load.connections > share &&
        connections * load.weight % weights != 0) {
      ++share;
      --left_over;
    }
    keep.push_back(std::min<uint64_t>(share, load.connections));
  }
  return keep;
}

void Apportion(std::span<Portion> portions) {
  std::vector<WeightedLoad> loads;
  uint64_t room = 0;
  for (const Portion& portion : portions) {
    if (!portion.takes_clients) continue;
    loads.push_back(portion.load);
    const uint32_t most =
        portion.load.limit > 0 ? portion.load.limit : std::numeric_limits<uint32_t>::max();
    room += most - std::min(most, portion.load.connections);
  }
  uint64_t arriving = 0;
  for (Portion& portion : portions) {
    if (portion.takes_clients) continue;
    const uint64_t leaving = std::min<uint64_t>(portion.load.connections, room - arriving);
    portion.keep = portion.load.connections - leaving;
    portion.share = portion.keep;
    arriving += leaving;
  }
  // A backend that is over its limit keeps the connections for which no other has room.
  room -= arriving;
  for (WeightedLoad& load : loads) {
    if (load.limit == 0 || load.connections <= load.limit) continue;
    const uint64_t leaving = std::min<uint64_t>(load.connections - load.limit, room);
    load.limit = load.connections - leaving;
    room -= leaving;
  }
  const std::vector<uint32_t> keep = ConnectionsToKeep(loads, arriving);
  const Division division(loads, arriving);
  size_t i = 0;
  for (Portion& portion : portions) {
    if (!portion.takes_clients) continue;
    portion.keep = keep[i];
    portion.share = division.full[i] ? loads[i].limit
                                     : static_cast<double>(division.connections) *
                                           portion.load.weight / division.weights;
    ++i;
  }
}

}  // namespace apilb
