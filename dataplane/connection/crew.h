#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <random>
#include <utility>

#include "dataplane/base/counter.h"
#include "dataplane/base/spsc_queue.h"
#include "dataplane/connection/client.h"
#include "dataplane/kernel/kernel.h"
#include "dataplane/shared/client_counts.h"
#include "dataplane/shared/connection_record.h"
#include "dataplane/shared/last_places.h"
#include "dataplane/shared/relay_options.h"

namespace apilb {

// A client that has been admitted and is on its way to a worker.
struct Arrival {
  int socket = -1;
  Frontend* frontend = nullptr;
  Client client;
  // It takes the place of one of that worker's SilentClients. Until then it counts neither in the
  // load nor in its frontend, so that a flood of them takes nothing from other frontends.
  bool displaces = false;
};

// All that the workers share with each other and with the thread that directs them.
class Crew {
 public:
  static constexpr size_t kClosedKept = 4096;

  // What others may touch of one worker.
  struct Seat {
    explicit Seat(const RelayOptions& options)
        : arrivals(options.workers > 1 ? 1024 : 0),
          closed(options.log_connections ? kClosedKept : 0) {}

    SpscQueue<Arrival> arrivals;  // From the acceptor, which keeps a client that does not fit.
    SpscQueue<ClosedConnection> closed;
    alignas(kCacheLine) std::atomic<uint32_t> load = 0;  // Connections, with `arrivals`.
    Kernel* kernel = nullptr;                            // Only to wake it.
    alignas(kCacheLine) std::atomic<Time> last_turn = kLongAgo;
    WorkerCounter closed_dropped;
  };

  explicit Crew(RelayOptions options)
      : options_(std::move(options)),
        last_place_holders_(LastPlaces(options_.max_connections), RandomKey()) {
    for (int i = 0; i < options_.workers; ++i) seats_.emplace_back(options_);
    if (options_.max_connections_per_client == 0) return;
    clients_ = std::make_unique<ClientCounts>(options_.max_connections, RandomKey());
  }

  const RelayOptions& options() const { return options_; }
  // In force. It begins as the options say.
  uint32_t max_connections() const { return max_connections_.load(std::memory_order_relaxed); }
  void set_max_connections(uint32_t limit) { max_connections_ = limit; }
  Seat& seat(int worker) { return seats_[worker]; }
  ClientCounts* clients() { return clients_.get(); }  // Null if there is no limit for each.
  ClientCounts& last_place_holders() { return last_place_holders_; }  // See last_places.h.

  void Notify() const {
    if (options_.notify) options_.notify();
  }

 private:
  static uint64_t RandomKey() {
    std::random_device entropy;
    return std::uniform_int_distribution<uint64_t>()(entropy);
  }

  const RelayOptions options_;
  std::atomic<uint32_t> max_connections_ = options_.max_connections;
  std::deque<Seat> seats_;
  std::unique_ptr<ClientCounts> clients_;
  ClientCounts last_place_holders_;
};

}  // namespace apilb
