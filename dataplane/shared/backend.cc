#include "dataplane/shared/backend.h"

#include <algorithm>

namespace apilb {

static_assert(std::atomic<Time>::is_always_lock_free);

Backend::Backend(Address address, int workers, const BackendTotals& totals)
    : address_(address),
      per_worker_(workers),
      events_(totals.events),
      failovers_(totals.failovers) {
  per_worker_[0].traffic.to_backend.Add(totals.bytes_to_backend);
  per_worker_[0].traffic.to_client.Add(totals.bytes_to_client);
  AddEach(connect_latency_, totals.connect_latency);
  connect_nanoseconds_.Add(totals.connect_latency_sum.count());
}

BackendTotals Backend::totals() const {
  BackendTotals totals{.events = events_.Read(),
                       .failovers = failovers_.Read(),
                       .connect_latency = Values(connect_latency_),
                       .connect_latency_sum = Duration(connect_nanoseconds_.value())};
  for (const PerWorker& own : per_worker_) {
    totals.bytes_to_backend += own.traffic.to_backend.value();
    totals.bytes_to_client += own.traffic.to_client.value();
  }
  return totals;
}

Time Backend::last_heard() const {
  Time latest = kLongAgo;
  for (const PerWorker& own : per_worker_) {
    latest = std::max(latest, own.last_heard.load(std::memory_order_relaxed));
  }
  return latest;
}

Lease<Backend> Backend::TryHold(uint32_t limit) {
  for (uint32_t count = connections(); limit == 0 || count < limit;) {
    if (connections_.compare_exchange_weak(count, count + 1, std::memory_order_relaxed))
      return Lease<Backend>(this);
  }
  return nullptr;
}

void Backend::CountConnect(Duration latency) {
  const auto* bound = std::ranges::lower_bound(kConnectLatencyBounds, latency, std::less<>());
  connect_latency_[bound - kConnectLatencyBounds.data()].Add();
  connect_nanoseconds_.Add(latency.count());
}

bool Backend::CountFailover(FailoverReason reason) {
  failovers_.Add(reason);
  return RequestFreshCheck();
}

bool Backend::SuggestFreshCheck(Time now) {
  constexpr Duration kGap = std::chrono::milliseconds(250);
  if (now < suggested_at_.load(std::memory_order_relaxed) + kGap) return false;
  suggested_at_.store(now, std::memory_order_relaxed);
  return RequestFreshCheck();
}

}  // namespace apilb
