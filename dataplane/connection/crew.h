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
#include "dataplane/shared/lease.h"
#include "dataplane/shared/relay_options.h"

namespace apilb {

// A claim on one of a worker's silent connections, which is to be reset for a new client. While the
// claim is held, Frontend::silent is one lower, so the acceptor does not promise a place twice.
struct ReturnClaim {
  void operator()(std::atomic<int>* silent) const { ++*silent; }
};
using DisplacementClaim = std::unique_ptr<std::atomic<int>, ReturnClaim>;

// A client that the Acceptor has let in, on its way to the worker that will serve it.
struct Arrival {
  int socket = -1;
  Frontend* frontend = nullptr;
  // The client has one of these two. With only a claim it counts neither in its frontend nor in the
  // worker's load, so a flood on a full frontend takes no room from other frontends. The worker
  // that takes the arrival raises its load, resets a silent connection, and then counts the client
  // in the frontend. If no connection is silent any more, the worker lowers its load and resets the
  // client.
  Lease<Frontend> place;
  DisplacementClaim claim;
  Client client;
};

// The state that the workers of one DataPlane share with each other and with the control thread.
// The DataPlane owns it. Thread-safe and lock-free.
class Crew {
 public:
  static constexpr size_t kClosedKept = 4096;

  // The part of one worker that other threads may use.
  struct Seat {
    explicit Seat(const RelayOptions& options)
        : arrivals(options.workers > 1 ? 1024 : 0),
          closed(options.log_connections ? kClosedKept : 0) {}

    // Filled by the acceptor. If the queue is full, the acceptor's own worker serves the client.
    SpscQueue<Arrival> arrivals;
    SpscQueue<ClosedConnection> closed;
    // The worker's connections, including those in `arrivals` that have a place. The acceptor
    // raises it when it deals such a client, and the worker raises it for a client with a claim or
    // an adopted record. The worker lowers it when a connection is closed or handed over.
    alignas(kCacheLine) std::atomic<uint32_t> load = 0;
    Kernel* kernel = nullptr;  // Other threads may only call Wake.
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
  // The limit now in force. It starts as options().max_connections.
  uint32_t max_connections() const { return max_connections_.load(std::memory_order_relaxed); }
  void set_max_connections(uint32_t limit) { max_connections_ = limit; }
  Seat& seat(int worker) { return seats_[worker]; }
  // Connections by address. Null without --max-connections-per-client.
  ClientCounts* clients() { return clients_.get(); }
  // How many last places each address holds; see last_places.h.
  ClientCounts& last_place_holders() { return last_place_holders_; }

  // Wakes the control thread.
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
