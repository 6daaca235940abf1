#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/counter.h"
#include "dataplane/shared/evidence.h"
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
  Counts<FailoverReason> failovers;                                          // Away from it.
  std::array<uint64_t, kConnectLatencyBounds.size() + 1> connect_latency{};  // Not cumulative.
  Duration connect_latency_sum{};

  friend bool operator==(const BackendTotals&, const BackendTotals&) = default;
};

// What the workers share about one backend: its address, load and signs of life. Health and intent
// are not here; they reach the workers through the BackendSet.
//
// Thread-safe and lock-free. Its owner may destroy it once it is in no published set and
// connections() is then 0, or once no worker runs.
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
  // Whether TakeProbeRequest or TakeOverdue would say yes.
  bool wants_probe() const {
    return wants_probe_.load(std::memory_order_relaxed) || overdue_.load(std::memory_order_relaxed);
  }
  // Whether an attempt has failed or stalled on it since the last call, which is worth a probe.
  bool TakeProbeRequest() { return wants_probe_.exchange(false, std::memory_order_relaxed); }

  // Whether somebody has been kept waiting for a sign of life from it, which is worth a probe
  // however long the interval. The first returns whether that is news.
  bool MarkOverdue() { return !overdue_.exchange(true, std::memory_order_relaxed); }
  bool TakeOverdue() { return overdue_.exchange(false, std::memory_order_relaxed); }

  // The rest is for workers.

  // What one worker's Questions knows of it. No other thread touches this.
  struct Waiting {
    Time first = kNever;  // Of the open questions.
    Time latest = kLongAgo;
    uint32_t connections = 0;
    uint32_t place = 0;
    // The connections that have asked and been sent nothing, by the parity of their generation.
    std::array<uint32_t, 2> askers{};
    uint8_t generation = 0;  // It wraps around.
    uint8_t alarms = 0;      // In this generation.
    uint32_t burst = 0;      // The bytes since the backend last paused, up to a limit.
  };
  // What changes with every message, so each worker has its own cache line of it.
  struct alignas(kCacheLine) Lane {
    Traffic traffic;
    std::atomic<Time> last_heard = kLongAgo;
    Waiting waiting;
  };
  static_assert(sizeof(Lane) == kCacheLine);
  Lane& lane(int worker) { return lanes_[worker]; }

  void Hold() { connections_.fetch_add(1, std::memory_order_relaxed); }
  // Holds unless it has `limit` connections. Zero is no limit.
  bool TryHold(uint32_t limit);
  // The caller must not touch the backend afterwards.
  void Release() { connections_.fetch_sub(1, std::memory_order_release); }

  void Count(BackendEvent event) { events_.Add(event); }
  void CountConnect(Duration latency);
  // Returns whether the request for a probe that this makes is new.
  bool CountFailover(FailoverReason reason);

  // Whether a round trip to it has been seen to be short.
  std::atomic<bool>& near() { return near_; }
  EvidenceCollector& evidence() { return evidence_; }

 private:
  const Address address_;
  std::vector<Lane> lanes_;

  alignas(kCacheLine) std::atomic<uint32_t> connections_ = 0;
  std::atomic<bool> wants_probe_ = false;
  std::atomic<bool> overdue_ = false;
  std::atomic<bool> near_ = false;
  EvidenceCollector evidence_;
  SharedCounts<BackendEvent> events_;
  SharedCounts<FailoverReason> failovers_;
  SharedCounter connect_nanoseconds_;
  std::array<SharedCounter, kConnectLatencyBounds.size() + 1> connect_latency_;
};

}  // namespace apilb
