// The rule of last_places.h, applied to what a pool's backends can really hold. A backend is full
// at its max-connections, or when the local ports toward it are used up, whichever comes first.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "dataplane/connection/client_side.h"
#include "dataplane/connection/context.h"
#include "dataplane/shared/backend_set.h"
#include "dataplane/shared/last_places.h"

namespace apilb {

// What bounds the connections to a backend.
enum class Shortage : uint8_t { kLimit, kPorts };

struct BackendRoom {
  Occupancy occupancy;
  Shortage bound;
};

// How full a backend is for the clients of `frontend`.
inline BackendRoom RoomAt(const Context& context, const Frontend& frontend, const BackendSet& set,
                          const Member& member) {
  const Address& address = member.backend->address();
  const uint32_t taken = member.backend->connections();
  const auto left = [](uint32_t most, uint32_t used) { return most - std::min(most, used); };
  const uint32_t limit = set.LimitOf(member) > 0 ? set.LimitOf(member) : UINT32_MAX;
  const LocalPorts::Capacity ports = context.ports.CapacityToward(address, frontend);
  // A transparent connection comes from its client's own address, which has ports of its own.
  const bool transparent =
      std::ranges::count(set.transparent, address, &TransparentPath::backend) > 0;
  if (transparent || limit <= ports.all) return {{taken, left(limit, taken)}, Shortage::kLimit};
  // The free ports are an estimate. It is at least 1, so that only the kernel turns away an address
  // that holds none of the last places.
  const uint32_t free =
      std::max({left(ports.all, taken), left(ports.reserved, frontend.connections() - 1), 1U});
  return {{taken, free}, Shortage::kPorts};
}

// A quick test, which is false for the usual connection. A frontend can use at least a quarter of
// the ports, and the last places are in the second half of any capacity.
inline bool MayBeNearlyFull(const Context& context, const BackendSet& set, const Member& member) {
  const uint32_t twice_taken = 2 * member.backend->connections();
  const uint32_t limit = set.LimitOf(member);
  return twice_taken >= context.ports.count() / 4 || (limit > 0 && twice_taken >= limit);
}

// Decides whether the client may have a place at `picked`, and counts the client if that is one of
// the backend's last places. Returns nothing if it may. The client's last places are compared with
// the room at all the backends that could take it: those as fit as `picked` and not `excluded`.
inline std::optional<Shortage> ClaimBackendPlace(Context& context, ClientSide& client,
                                                 const BackendSet& set, const Member& picked,
                                                 std::span<const Address> excluded) {
  const BackendRoom room = RoomAt(context, client.frontend(), set, picked);
  if (!OnlyLastPlacesAreFree(room.occupancy)) return std::nullopt;
  uint64_t free = 0;
  for (const Member& member : set.members) {
    if (member.fitness() == picked.fitness() &&
        std::ranges::count(excluded, member.backend->address()) == 0) {
      free += RoomAt(context, client.frontend(), set, member).occupancy.free;
    }
  }
  const auto most = static_cast<uint32_t>(std::min<uint64_t>(free, INT32_MAX));
  if (client.identity.MayTakeLastPlace(context, most, client.socket())) return std::nullopt;
  return room.bound;
}

}  // namespace apilb
