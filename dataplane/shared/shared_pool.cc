#include "dataplane/shared/shared_pool.h"

#include <utility>

#include "dataplane/base/invariant.h"

namespace apilb {

SharedPool::SharedPool(int readers, std::string pool_name, uint16_t extra_port,
                       const Counts<PoolEvent>& events)
    : Published(readers),
      pool_name_(std::move(pool_name)),
      extra_port_(extra_port),
      events_(events) {}

void SharedPool::Publish(BackendSet set) {
  APILB_INVARIANT(set.members.size() <= kMaxBackends);
  uint32_t least_limit = UINT32_MAX;
  for (const Member& member : set.members) {
    if (set.LimitOf(member) > 0) least_limit = std::min(least_limit, set.LimitOf(member));
    APILB_INVARIANT(kWeightRule.Allows(member.attributes.weight));
  }
  least_backend_limit_ = least_limit;
  has_allow_list_ = set.allow != nullptr;
  send_proxy_ = set.send_proxy;
  Published::Publish(std::move(set));
}

Occupancy SharedPool::OccupancyOf(int routing_index, uint32_t share) const {
  const auto within = [](uint32_t most, uint32_t taken) {
    return Occupancy{taken, most - std::min(most, taken)};
  };
  const Occupancy of_pool = within(limit(), connections_.load(std::memory_order_relaxed));
  const Occupancy of_frontend =
      within(share, by_frontend_[routing_index].load(std::memory_order_relaxed));
  return of_frontend.free < of_pool.free ? of_frontend : of_pool;
}

bool SharedPool::Admit(int routing_index) {
  const uint32_t most = limit();
  uint32_t open = connections_.load(std::memory_order_relaxed);
  while (open < most && !connections_.compare_exchange_weak(open, open + 1)) {
  }
  if (open < most) by_frontend_[routing_index].fetch_add(1, std::memory_order_relaxed);
  return open < most;
}

}  // namespace apilb
