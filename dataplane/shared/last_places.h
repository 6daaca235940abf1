// The rule that keeps one address from holding every place of a frontend, a pool or a pool's
// backends. A place is room for one connection, and the last places are the final eighth of a
// capacity.
//
// apilb does not know who holds the other places, since asking the kernel would cost every
// connection a system call. It counts connections by address only when they are given one of the
// last places. An address gets another only while it holds fewer of them than are still free. So
// one address gets at most half of the last places, a second one half of the rest, and an address
// that holds none gets any that is free. No connection is cut, because an address that holds many
// may be a NAT gateway.
#pragma once

#include <algorithm>
#include <cstdint>

namespace apilb {

// How full a frontend, a pool or a backend is, not counting the client that asks for a place.
struct Occupancy {
  uint32_t taken = 0;
  uint32_t free = 0;
};

// How many of that many places count as the last ones. A limit under 8 has none to spare.
constexpr uint32_t LastPlaces(uint64_t places) {
  return places < 8 ? 0 : std::max<uint32_t>(places / 8, 2);
}

constexpr bool OnlyLastPlacesAreFree(Occupancy occupancy) {
  return occupancy.free <= LastPlaces(uint64_t{occupancy.taken} + occupancy.free);
}

}  // namespace apilb
