#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "dataplane/base/counter.h"
#include "dataplane/base/published.h"
#include "dataplane/shared/backend_set.h"
#include "dataplane/shared/last_places.h"
#include "dataplane/shared/name_samples.h"

namespace apilb {

// What workers count for a pool. A client is unserved if no backend took it.
enum class PoolEvent : uint8_t { kAdmit, kShed, kUnserved };
inline constexpr auto kPoolEventNames =
    std::to_array<std::string_view>({"admit", "shed", "unserved"});
constexpr const auto& NamesOf(PoolEvent /*any*/) { return kPoolEventNames; }

// What the workers share about one pool, or about one extra port of a pool: the current BackendSet,
// and counts of the clients.
//
// Thread-safe and lock-free for the workers. The control thread owns it, and may destroy it once no
// frontend or route leads to it and connections() is then 0, or once no worker runs.
class SharedPool : public Published<BackendSet> {
 public:
  // Starts with an empty set, and with its counters at `events`.
  explicit SharedPool(int readers, std::string pool_name = "", uint16_t extra_port = 0,
                      const Counts<PoolEvent>& events = {});

  // On return, no later attempt goes outside the new set.
  void Publish(BackendSet set);
  void set_limit(uint32_t connections) { limit_.store(connections, std::memory_order_relaxed); }

  uint32_t limit() const { return limit_.load(std::memory_order_relaxed); }

  // The pool's name. Only the control thread uses it.
  const std::string& pool_name() const { return pool_name_; }
  void set_pool_name(std::string name) { pool_name_ = std::move(name); }
  uint16_t extra_port() const { return extra_port_; }  // 0 for the pool's own backends.
  uint32_t connections() const { return connections_.load(std::memory_order_acquire); }
  Counts<PoolEvent> events() const { return events_.Read(); }
  NameSamples& asked_names() { return asked_names_; }

  // The rest is for workers.

  // Clients are also counted by the frontend that they came through, so that a pool can be held to
  // a share of each frontend. Every frontend that can route by name has an index of its own, and
  // all other frontends share the last index.
  static constexpr int kRoutingIndexes = 18;

  // Copies of two fields of the current set, which can be read without a View.
  bool has_allow_list() const { return has_allow_list_.load(std::memory_order_relaxed); }
  bool send_proxy() const { return send_proxy_.load(std::memory_order_relaxed); }
  // How many of the pool's clients have yet to send a whole first message (see SilenceLease), and
  // how many such clients the pool takes: half of its own limit or of its smallest backend's.
  std::atomic<uint32_t>& silent() { return silent_; }
  uint32_t most_silent() const {
    return std::min(limit(), least_backend_limit_.load(std::memory_order_relaxed)) / 2;
  }
  // How full the pool is for a client of the frontend with that index, of whose clients the pool
  // may hold `share`.
  Occupancy OccupancyOf(int routing_index, uint32_t share) const;
  // Counts a new client, unless the pool is at its limit. Hold counts one in any case.
  bool Admit(int routing_index);
  void Hold(int routing_index) {
    by_frontend_[routing_index].fetch_add(1, std::memory_order_relaxed);
    connections_.fetch_add(1, std::memory_order_relaxed);
  }
  // Undoes Admit or Hold. The pool may be freed at any moment afterwards.
  void Release(int routing_index) {
    by_frontend_[routing_index].fetch_sub(1, std::memory_order_relaxed);
    connections_.fetch_sub(1, std::memory_order_release);
  }
  void Count(PoolEvent event) { events_.Add(event); }
  // Counts the picks of all readers, which makes round-robin exact across them.
  std::atomic<uint64_t>& turn() { return turn_; }

 private:
  std::string pool_name_;
  const uint16_t extra_port_;
  std::atomic<bool> has_allow_list_ = false;
  std::atomic<bool> send_proxy_ = false;
  std::atomic<uint32_t> least_backend_limit_ = UINT32_MAX;
  alignas(kCacheLine) std::atomic<uint64_t> turn_ = 0;
  std::atomic<uint32_t> connections_ = 0;
  std::atomic<uint32_t> silent_ = 0;
  std::atomic<uint32_t> limit_ = UINT32_MAX;
  SharedCounts<PoolEvent> events_;
  NameSamples asked_names_;
  std::array<std::atomic<uint32_t>, kRoutingIndexes> by_frontend_{};
};

}  // namespace apilb
