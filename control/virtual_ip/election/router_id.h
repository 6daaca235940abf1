#pragma once

#include <array>
#include <cstdint>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"

namespace apilb {

// Chooses the ID under which a group sends VRRP. apilb tells groups apart by their addresses, but
// routers and keepalived go by the ID, so apilb never sends under one that another group uses. It
// is a plain value that reads no clock.
class RouterId {
 public:
  // `configured` is --virtual-router-id. If that is 0, the ID starts as `inherited`, or if that is
  // 0 too as one that follows from the address, so that peers agree before they hear each other.
  RouterId(uint8_t configured, uint8_t inherited, const Address& address);

  // Notes an advertisement with `id`, for this group's address or only for others.
  void OnHeard(uint8_t id, bool of_this_group, Time now);
  // Returns the ID to send under, or 0 if there is none: another group has the configured ID, or
  // others have all 255.
  uint8_t Get(Time now) const { return IsTaken(id_, now) ? 0 : id_; }

 private:
  bool IsTaken(uint8_t id, Time now) const;

  bool is_configured_;
  uint8_t id_;
  std::array<Time, 256> heard_of_others_at_;  // By ID.
};

}  // namespace apilb
