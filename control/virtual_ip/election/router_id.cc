#include "control/virtual_ip/election/router_id.h"

#include <chrono>

namespace apilb {
namespace {

// How long an ID counts as another group's after its last advertisement. VRRP's longest interval is
// 255 s.
constexpr Duration kRouterIdMemory = std::chrono::minutes(15);

}  // namespace

RouterId::RouterId(uint8_t configured, uint8_t inherited, const Address& address)
    : is_configured_(configured != 0),
      id_(is_configured_   ? configured
          : inherited != 0 ? inherited
                           : address.HashOfIp() % 255 + 1) {
  heard_of_others_at_.fill(kLongAgo);
}

bool RouterId::IsTaken(uint8_t id, Time now) const {
  return now < heard_of_others_at_[id] + kRouterIdMemory;
}

void RouterId::OnHeard(uint8_t id, bool of_this_group, Time now) {
  if (!of_this_group) heard_of_others_at_[id] = now;
  if (is_configured_) return;
  if (of_this_group && !IsTaken(id, now)) id_ = id;
  for (int tries = 0; tries < 255 && IsTaken(id_, now); ++tries) id_ = id_ % 255 + 1;
}

}  // namespace apilb
