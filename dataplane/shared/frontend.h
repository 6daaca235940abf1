#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dataplane/base/counter.h"
#include "dataplane/base/networks.h"
#include "dataplane/shared/backend_set.h"
#include "dataplane/shared/reasons.h"
#include "dataplane/shared/routes.h"

namespace apilb {

// What workers count for a frontend. Clients that were shed count only among its closes.
enum class FrontendEvent : uint8_t { kAdmit };
inline constexpr auto kFrontendEventNames = std::to_array<std::string_view>({"admit"});
constexpr const auto& NamesOf(FrontendEvent /*any*/) { return kFrontendEventNames; }

// A reading of a frontend's counters.
struct FrontendTotals {
  Counts<FrontendEvent> events;
  uint64_t bytes_to_backend = 0;
  uint64_t bytes_to_client = 0;
  Counts<CloseReason> closes;

  friend bool operator==(const FrontendTotals&, const FrontendTotals&) = default;
};

// A frontend's part in routing by name.
struct FrontendRouting {
  PublishedRoutes* routes = nullptr;  // Null if it has none.
  FrontendBits bit = 0;
  bool closed = false;  // It no longer listens, so no route names it.
};

// Who may come in at a frontend.
struct FrontendRules {
  bool empty() const { return allow.empty() && proxies.empty(); }

  NetworkLists allow;    // With no list, everybody.
  NetworkLists proxies;  // The peers that must send a PROXY header.
};

// A named way in for clients, and its counters. Thread-safe and lock-free. It must last while it
// listens or has connections.
class Frontend {
 public:
  using Routing = FrontendRouting;

  // Its clients go to `backends` while it has no routes. Those two must outlive it. The counters
  // start at `totals`.
  Frontend(std::string name, SharedPool& backends, int workers, const FrontendTotals& totals = {},
           Routing routing = {}, FrontendRules rules = {});

  const std::string& name() const { return name_; }
  uint32_t connections() const { return connections_.load(std::memory_order_acquire); }
  FrontendTotals totals() const;
  const FrontendRules& rules() const { return rules_; }
  // The first client since the last call that was closed for one of kRefusals. For one thread.
  std::optional<Address> TakeExample(CloseReason reason);

  // The rest is for workers.

  // Which it is of those that listen.
  struct alignas(2) Place {
    uint8_t index = 0;
    uint8_t count = 0;
  };
  Place place() const { return place_.load(std::memory_order_relaxed); }
  void set_place(Place place) { place_.store(place, std::memory_order_relaxed); }

  SharedPool& backends() const { return backends_; }
  const Routing& routing() const { return routing_; }
  // See SharedPool::kLanes.
  int lane() const { return std::min(std::countr_zero(routing_.bit), SharedPool::kLanes - 1); }
  // Its clients that have yet to name a pool.
  std::atomic<uint32_t>& waiting() { return waiting_; }
  // How many more clients it could have taken, when it last took one.
  uint32_t room() const { return room_.load(std::memory_order_relaxed); }
  void set_room(uint32_t room) { room_.store(room, std::memory_order_relaxed); }
  // That worker's SilentClients of this frontend, less those whose place has been promised.
  std::atomic<int>& silent(int worker) { return lanes_[worker].silent; }
  Traffic& traffic(int worker) { return lanes_[worker].traffic; }
  void Hold() { connections_.fetch_add(1, std::memory_order_relaxed); }
  void Release() { connections_.fetch_sub(1, std::memory_order_release); }
  void Count(FrontendEvent event) { events_.Add(event); }
  void CountClose(CloseReason reason) { closes_.Add(reason); }
  void CountClose(CloseReason reason, const Address& client);

 private:
  struct alignas(kCacheLine) Lane {
    Traffic traffic;
    std::atomic<int> silent = 0;
  };
  struct Example {
    enum class State : uint8_t { kEmpty, kFilling, kFull };
    std::atomic<State> state = State::kEmpty;
    Address client;
  };

  Example* ExampleOf(CloseReason reason);  // Null if it is none of kRefusals.

  const std::string name_;
  SharedPool& backends_;
  const Routing routing_;
  const FrontendRules rules_;
  std::vector<Lane> lanes_;
  std::atomic<Place> place_{Place()};

  alignas(kCacheLine) std::atomic<uint32_t> connections_ = 0;
  std::atomic<uint32_t> room_ = 1 << 30;
  std::atomic<uint32_t> waiting_ = 0;
  SharedCounts<FrontendEvent> events_;
  SharedCounts<CloseReason> closes_;
  std::array<Example, kRefusals.size()> examples_;
};

// How many of `limit` connections are kept for each of that many frontends.
constexpr uint32_t ReserveOfFrontend(uint32_t limit, size_t frontends) {
  return limit / (2 * frontends);
}

// A listening socket, which it does not own, and the frontend that its clients belong to.
struct Listener {
  int socket = -1;
  Frontend* frontend = nullptr;
};

}  // namespace apilb
