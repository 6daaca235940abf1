#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/counter.h"
#include "dataplane/shared/evidence.h"
#include "dataplane/shared/lease.h"
#include "dataplane/shared/reasons.h"

namespace apilb {

// Upper bounds of the connect latency histogram. One more bucket holds the rest.
inline constexpr auto kConnectLatencyBounds = std::to_array<std::chrono::microseconds>(
    {std::chrono::microseconds(250), std::chrono::milliseconds(1), std::chrono::milliseconds(5),
     std::chrono::milliseconds(25), std::chrono::milliseconds(100), std::chrono::milliseconds(250),
     std::chrono::seconds(1), std::chrono::seconds(5)});

// What workers count for a backend.
enum class BackendEvent : uint8_t { kCommit, kAttempt, kOutOfPorts };
inline constexpr auto kBackendEventNames =
    std::to_array<std::string_view>({"commit", "attempt", "out_of_ports"});
constexpr const auto& NamesOf(BackendEvent /*any*/) { return kBackendEventNames; }

// A reading of a backend's counters.
struct BackendTotals {
  Counts<BackendEvent> events;
  uint64_t bytes_to_backend = 0;
  uint64_t bytes_to_client = 0;
  Counts<FailoverReason> failovers;  // Away from this backend.
  std::array<uint64_t, kConnectLatencyBounds.size() + 1> connect_latency{};  // Not cumulative.
  Duration connect_latency_sum{};

  friend bool operator==(const BackendTotals&, const BackendTotals&) = default;
};

// What the workers share about one backend: its address, load and signs of life. Its health and the
// operator's orders are not here; they reach the workers through the BackendSet.
//
// Thread-safe and lock-free. The control thread owns it, and may destroy it once it is in no
// published set and connections() is then 0, or once no worker runs.
class Backend {
 public:
  // The counters start at `totals`.
  Backend(Address address, int workers, const BackendTotals& totals = {});

  const Address& address() const { return address_; }
  // Open connections, and attempts under way.
  uint32_t connections() const { return connections_.load(std::memory_order_acquire); }
  BackendTotals totals() const;
  // When a worker last read a byte from it, or kLongAgo. See also DataPlane::LastHeard.
  Time last_heard() const;
  uint64_t count(BackendEvent event) const { return events_.Read()[event]; }

  // Workers can ask the control thread for two things ahead of schedule. A probe uses the
  // connection that the prober keeps open, and shows whether the backend still answers. A fresh
  // check opens a new connection, and shows whether a new client could get in.

  // Whether TakeFreshCheckRequest or TakeProbeRequest would say yes.
  bool wants_probe() const {
    return fresh_check_requested_.load(std::memory_order_relaxed) ||
           probe_requested_.load(std::memory_order_relaxed);
  }
  // A client that fails, stalls or gives up on the backend is worth both a fresh check and a probe.
  // RequestFreshCheck returns whether the request is new, and TakeFreshCheckRequest clears it.
  bool RequestFreshCheck() {
    return !fresh_check_requested_.exchange(true, std::memory_order_relaxed);
  }
  // As RequestFreshCheck, but for signs that any client can cause at will. They wake the control
  // thread only a few times a second.
  bool SuggestFreshCheck(Time now);
  bool TakeFreshCheckRequest() {
    return fresh_check_requested_.exchange(false, std::memory_order_relaxed);
  }

  // A backend is overdue if it has left a client waiting for an answer (see Questions), which is
  // worth a probe, but no fresh check. RequestProbe returns whether the request is new, and
  // TakeProbeRequest clears it.
  bool RequestProbe() { return !probe_requested_.exchange(true, std::memory_order_relaxed); }
  bool TakeProbeRequest() { return probe_requested_.exchange(false, std::memory_order_relaxed); }

  // The rest is for workers.

  // What one worker's Questions keeps about this backend. No other thread touches it.
  struct Waiting {
    Time first = kNever;       // When the oldest open question was asked.
    Time latest = kLongAgo;    // When the newest was asked.
    uint32_t connections = 0;  // The worker's committed connections to the backend.
    uint32_t index = 0;        // The backend's index in Questions' list.
    // How many connections have an open question, in the even and in the odd generation.
    std::array<uint32_t, 2> askers{};
    uint8_t generation = 0;  // It wraps around.
    uint8_t alarms = 0;      // In this generation.
    uint32_t burst = 0;      // The bytes since the backend last paused, up to a limit.
  };
  // The state that changes with every message. Each worker has a copy on a cache line of its own.
  struct alignas(kCacheLine) PerWorker {
    Traffic traffic;
    std::atomic<Time> last_heard = kLongAgo;
    Waiting waiting;
  };
  static_assert(sizeof(PerWorker) == kCacheLine);
  PerWorker& per_worker(int worker) { return per_worker_[worker]; }

  void Hold() { connections_.fetch_add(1, std::memory_order_relaxed); }
  // Returns an empty lease if the backend has `limit` connections already. Zero is no limit.
  Lease<Backend> TryHold(uint32_t limit);
  // Undoes Hold. The backend may be freed at any moment afterwards. Workers use a Lease for this.
  void Release() { connections_.fetch_sub(1, std::memory_order_release); }

  void Count(BackendEvent event) { events_.Add(event); }
  void CountConnect(Duration latency);
  // Counts a failover and requests a fresh check. Returns whether that request is new.
  bool CountFailover(FailoverReason reason);

  // Whether a round trip to it has been seen to be short.
  std::atomic<bool>& near() { return near_; }
  EvidenceCollector& evidence() { return evidence_; }

 private:
  const Address address_;
  std::vector<PerWorker> per_worker_;

  alignas(kCacheLine) std::atomic<uint32_t> connections_ = 0;
  std::atomic<bool> fresh_check_requested_ = false;
  std::atomic<bool> probe_requested_ = false;
  std::atomic<bool> near_ = false;
  std::atomic<Time> suggested_at_ = kLongAgo;
  EvidenceCollector evidence_;
  SharedCounts<BackendEvent> events_;
  SharedCounts<FailoverReason> failovers_;
  SharedCounter connect_nanoseconds_;
  std::array<SharedCounter, kConnectLatencyBounds.size() + 1> connect_latency_;
};

}  // namespace apilb
