#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dataplane/base/balance.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/counter.h"
#include "dataplane/base/networks.h"
#include "dataplane/base/published.h"
#include "dataplane/shared/backend.h"
#include "dataplane/shared/backend_attributes.h"
#include "dataplane/shared/last_places.h"

namespace apilb {

// An active backend, and its standing for new connections.
struct Member {
  // What counts before the priority. Lower is better.
  int fitness() const { return 2 * rank + suspect; }

  Backend* backend = nullptr;
  int rank = 1;  // From its health. Lower is better, and counts before the priority.
  BackendAttributes attributes;
  Time recovered_at = kLongAgo;  // When its slow start began.
  bool suspect = false;          // It comes after the others of its rank, whatever their priority.

  friend bool operator==(const Member&, const Member&) = default;
};

// How to reach a backend on this host from a client's own address.
struct TransparentPath {
  Address backend;
  Address target;  // What to connect to, for clients of this one's family.

  friend bool operator==(const TransparentPath&, const TransparentPath&) = default;
};

// Where new connections may go. Immutable once published.
struct BackendSet {
  // The most connections that a member gets. Zero is no limit.
  uint32_t LimitOf(const Member& member) const {
    const uint32_t own = member.attributes.max_connections;
    return own > 0 ? own : max_connections;
  }
  bool IsFull(const Member& member) const {
    return LimitOf(member) > 0 && member.backend->connections() >= LimitOf(member);
  }

  std::vector<Member> members;  // At most kMaxBackends.
  Balance balance = Balance::kLeastConnections;
  Duration slow_start{};
  uint32_t max_connections = 0;           // Of each member that has no limit of its own.
  std::shared_ptr<const Networks> allow;  // Null admits every client.
  bool send_proxy = false;
  std::vector<TransparentPath> transparent;

  friend bool operator==(const BackendSet&, const BackendSet&) = default;
};

// What workers count for a pool. A client is unserved if no backend took it.
enum class PoolEvent : uint8_t { kAdmit, kShed, kUnserved };
inline constexpr auto kPoolEventNames =
    std::to_array<std::string_view>({"admit", "shed", "unserved"});
constexpr const auto& NamesOf(PoolEvent /*any*/) { return kPoolEventNames; }

// A pool, or one of its extra ports, as the workers know it: its current BackendSet, and its
// clients. Its owner may destroy it once no frontend or route leads to it and connections() is then
// 0, or once no worker runs.
class SharedPool : public Published<BackendSet> {
 public:
  // Starts with an empty set, and with its counters at `events`.
  explicit SharedPool(int readers, std::string pool = "", uint16_t extra_port = 0,
                      const Counts<PoolEvent>& events = {});

  // On return, no later attempt goes outside the new set.
  void Publish(BackendSet set);
  void set_limit(uint32_t connections) { limit_.store(connections, std::memory_order_relaxed); }

  uint32_t limit() const { return limit_.load(std::memory_order_relaxed); }

  // The workers do not read this.
  const std::string& pool() const { return pool_; }
  void set_pool(std::string name) { pool_ = std::move(name); }
  uint16_t extra_port() const { return extra_port_; }  // 0 for the pool's own backends.
  uint32_t connections() const { return connections_.load(std::memory_order_acquire); }
  Counts<PoolEvent> events() const { return events_.Read(); }
  // ClientHellos that some backend was sent, and that none answered in time.
  uint64_t unanswered() const { return unanswered_.load(std::memory_order_relaxed); }

  // The rest is for workers.

  // Its clients are also counted by the frontend that they came through: a lane for each that can
  // route, and the last for all others.
  static constexpr int kLanes = 18;

  // These two repeat the set, and save a View.
  bool has_allow_list() const { return has_allow_list_.load(std::memory_order_relaxed); }
  bool send_proxy() const { return send_proxy_.load(std::memory_order_relaxed); }
  // Its clients that have yet to send a whole first message, and how many of them it takes. They
  // get at most half of any limit.
  std::atomic<uint32_t>& silent() { return silent_; }
  uint32_t most_silent() const {
    return std::min(limit(), least_backend_limit_.load(std::memory_order_relaxed)) / 2;
  }
  // How full it is for a client of a lane that may hold `share` of its clients.
  Occupancy OccupancyOf(int lane, uint32_t share) const;
  // Holds a new client, unless the pool is at its limit.
  bool Admit(int lane);
  void Hold(int lane) {
    by_lane_[lane].fetch_add(1, std::memory_order_relaxed);
    connections_.fetch_add(1, std::memory_order_relaxed);
  }
  // The caller must not touch the pool afterwards.
  void Release(int lane) {
    by_lane_[lane].fetch_sub(1, std::memory_order_relaxed);
    connections_.fetch_sub(1, std::memory_order_release);
  }
  void Count(PoolEvent event) { events_.Add(event); }
  void CountUnanswered() { unanswered_.fetch_add(1, std::memory_order_relaxed); }
  // Counts the picks of all readers, which makes round-robin exact across them.
  std::atomic<uint64_t>& turn() { return turn_; }

 private:
  std::string pool_;
  const uint16_t extra_port_;
  std::atomic<bool> has_allow_list_ = false;
  std::atomic<bool> send_proxy_ = false;
  std::atomic<uint32_t> least_backend_limit_ = UINT32_MAX;
  alignas(kCacheLine) std::atomic<uint64_t> turn_ = 0;
  std::atomic<uint32_t> connections_ = 0;
  std::atomic<uint32_t> silent_ = 0;
  std::atomic<uint32_t> limit_ = UINT32_MAX;
  SharedCounts<PoolEvent> events_;
  std::atomic<uint64_t> unanswered_ = 0;
  std::array<std::atomic<uint32_t>, kLanes> by_lane_{};
};

}  // namespace apilb
