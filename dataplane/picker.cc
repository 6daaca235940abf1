#include "dataplane/picker.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace apilb {
namespace {

std::pair<int, int> Standing(const Member& member) {
  return {member.rank, member.attributes.priority};
}

// How far through its slow start a member is: above 0, and 1 once it is over.
double Ramp(const Member& member, Duration slow_start, Time now) {
  if (slow_start <= Duration::zero() || now >= member.recovered_at + slow_start) return 1;
  const Duration elapsed = std::max(now - member.recovered_at, Duration(1));
  return static_cast<double>(elapsed.count()) / static_cast<double>(slow_start.count());
}

}  // namespace

const Member* Picker::Pick(const BackendSet& set, std::atomic<uint64_t>& turn,
                           std::span<const Address> tried, Time now) {
  std::array<const Member*, kMaxBackends> best;
  size_t count = 0;
  for (const Member& member : set.members) {
    if (std::ranges::find(tried, member.backend->address()) != tried.end()) continue;
    if (count > 0 && Standing(member) > Standing(*best[0])) continue;
    if (count > 0 && Standing(member) < Standing(*best[0])) count = 0;
    best[count++] = &member;
  }
  if (count == 0) return nullptr;

  Members members(best.data(), count);
  if (const Member* drawn = DrawFromSlowStart(members, set.slow_start, now)) return drawn;
  return set.balance == Balance::kRoundRobin ? RoundRobin(members, turn)
                                             : LeastConnections(members);
}

// A recovered backend has no connections, so least-connections would give it every pick. It takes
// part in a lottery instead, and is removed from `members` if it loses. Ramps count relative to the
// one that is furthest along, since somebody must take the connection.
const Member* Picker::DrawFromSlowStart(Members& members, Duration slow_start, Time now) {
  double furthest = 0;
  double total_weight = 0;
  for (const Member* member : members) {
    furthest = std::max(furthest, Ramp(*member, slow_start, now));
    total_weight += member->attributes.weight;
  }
  // Steps of the golden ratio cover the range more evenly than chance, so the share holds even over
  // a few dozen picks.
  lottery_ += 0x9e3779b97f4a7c15;
  double ticket = static_cast<double>(lottery_ >> 11) * 0x1p-53 * total_weight * furthest;
  size_t kept = 0;
  for (const Member* member : members) {
    const double ramp = Ramp(*member, slow_start, now);
    if (ramp >= furthest) {
      members[kept++] = member;
      continue;
    }
    ticket -= ramp * member->attributes.weight;
    if (ticket < 0) return member;
  }
  members = members.first(kept);
  return nullptr;
}

const Member* Picker::LeastConnections(Members members) {
  const Member* least = nullptr;
  uint64_t least_connections = 0;
  uint64_t tied_weight = 0;
  for (const Member* member : members) {
    const uint64_t connections = member->backend->connections();
    const auto order = least == nullptr ? std::strong_ordering::less
                                        : connections * least->attributes.weight <=>
                                              least_connections * member->attributes.weight;
    if (std::is_gt(order)) continue;
    if (std::is_lt(order)) tied_weight = 0;
    // Ties fall by weight, which is all that spreads connections too brief to overlap.
    tied_weight += member->attributes.weight;
    if (std::is_lt(order) || random_() % tied_weight < member->attributes.weight) {
      least = member;
      least_connections = connections;
    }
  }
  return least;
}

// The members lie on a wheel, each as long as its weight. A stride that shares no factor with the
// wheel visits every point once a round, and one near the golden ratio interleaves the members.
const Member* Picker::RoundRobin(Members members, std::atomic<uint64_t>& turn) {
  uint32_t unit = 0;
  uint64_t wheel = 0;
  for (const Member* member : members) {
    unit = std::gcd(unit, member->attributes.weight);
    wheel += member->attributes.weight;
  }
  wheel /= unit;
  uint64_t stride = wheel == members.size() ? 1 : wheel * 382 / 1000;
  while (std::gcd(stride, wheel) != 1) ++stride;

  uint64_t point = turn.fetch_add(1, std::memory_order_relaxed) % wheel * stride % wheel * unit;
  size_t index = 0;
  while (point >= members[index]->attributes.weight) point -= members[index++]->attributes.weight;
  return members[index];
}

}  // namespace apilb
