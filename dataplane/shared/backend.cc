#include "dataplane/shared/backend.h"

#include <algorithm>

namespace apilb {

static_assert(std::atomic<Time>::is_always_lock_free);

Backend::Backend(Address address, int workers, const BackendTotals& totals)
    : address_(address), lanes_(workers), events_(totals.events), failovers_(totals.failovers) {
  lanes_[0].traffic.to_backend.Add(totals.bytes_to_backend);
  lanes_[0].traffic.to_client.Add(totals.bytes_to_client);
  AddEach(connect_latency_, totals.connect_latency);
  connect_nanoseconds_.Add(totals.connect_latency_sum.count());
}

BackendTotals Backend::totals() const {
  BackendTotals totals{.events = events_.Read(),
                       .failovers = failovers_.Read(),
                       .connect_latency = Values(connect_latency_),
                       .connect_latency_sum = Duration(connect_nanoseconds_.value())};
  for (const Lane& lane : lanes_) {
    totals.bytes_to_backend += lane.traffic.to_backend.value();
    totals.bytes_to_client += lane.traffic.to_client.value();
  }
  return totals;
}

Time Backend::last_heard() const {
  Time latest = kLongAgo;
  for (const Lane& lane : lanes_) {
    latest = std::max(latest, lane.last_heard.load(std::memory_order_relaxed));
  }
  return latest;
}

bool Backend::TryHold(uint32_t limit) {
  for (uint32_t count = connections(); limit == 0 || count < limit;) {
    if (connections_.compare_exchange_weak(count, count + 1, std::memory_order_relaxed))
      return true;
  }
  return false;
}

void Backend::CountConnect(Duration latency) {
  const auto* bound = std::ranges::lower_bound(kConnectLatencyBounds, latency, std::less<>());
  connect_latency_[bound - kConnectLatencyBounds.data()].Add();
  connect_nanoseconds_.Add(latency.count());
}

bool Backend::CountFailover(FailoverReason reason) {
  failovers_.Add(reason);
  return !wants_probe_.exchange(true, std::memory_order_relaxed);
}

}  // namespace apilb
