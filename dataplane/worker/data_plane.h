#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "dataplane/base/engine.h"
#include "dataplane/shared/backend_set.h"
#include "dataplane/shared/connection_record.h"
#include "dataplane/shared/frontend.h"
#include "dataplane/shared/relay_options.h"

namespace apilb {

class Crew;
class WorkerThread;

// The control thread's handle on the data plane. It owns the workers and their threads, which block
// every signal. To follow one client, read Acceptor, Worker and Connection in that order.
//
// One thread at a time may call it, except where noted. Calls that need the workers wait for them,
// and work in slices so that traffic keeps moving.
class DataPlane {
 public:
  // Sets up the engine on each worker's thread. Nothing is accepted until Serve.
  static absl::StatusOr<std::unique_ptr<DataPlane>> Start(Engine engine, RelayOptions options);
  // Resets the connections that are left. Their frontends and backends must still exist.
  ~DataPlane();

  // The most connections that fit in `descriptor_limit` descriptors.
  static uint32_t ConnectionsThatFit(uint64_t descriptor_limit);

  Engine engine() const { return engine_; }  // Never kAuto.
  // Why kAuto did not give io_uring, with the remedy. Otherwise empty.
  const std::string& fallback_reason() const { return fallback_reason_; }
  uint32_t max_connections() const;
  void set_max_connections(uint32_t limit);  // Open connections stay.
  const FastPaths& fast_paths() const;       // The fast paths that are in use.

  // Takes over `connections` and starts accepting. The listeners' sockets must stay
  // open until StopAccepting or Quiesce. After Quiesce it may be called again.
  void Serve(std::vector<Listener> listeners, std::vector<ConnectionRecord> connections = {});
  void StopAccepting();
  // Stops accepting and gives up every connection, with its sockets open and no byte lost. The
  // connections() of frontends and backends fall to 0 until the records are served again. The next
  // process does that after a reload. If the reload fails, this process passes them to Serve
  // itself.
  std::vector<ConnectionRecord> Quiesce();

  // Takes up to `count` connections off `backend`, and returns how many it took. A connection that
  // has committed to the backend is reset. One that is still dialling loses only that attempt, and
  // moves to another backend if it can. Both kinds count toward `count`. CloseReason::kEvicted
  // passes over connections that still owe their client bytes from the backend. Those do not count;
  // call again for them. Takes about 20 microseconds for each connection.
  size_t Cut(const Backend& backend, size_t count, CloseReason reason);
  // Resets the connections for which `chosen` returns true, and returns how many. `chosen` runs on
  // the workers' threads, on one at a time.
  size_t CloseClients(const std::function<bool(const ConnectionSummary&)>& chosen,
                      CloseReason reason = CloseReason::kClosed);
  // Like Backend::last_heard, but also counts bytes that still wait unread in its sockets. It looks
  // at each of them, so call it only to confirm an eviction.
  Time LastHeard(const Backend& backend);
  std::vector<ConnectionSummary> Connections();
  // How many connections each worker has.
  std::vector<uint32_t> Loads() const;

  // Takes what RelayOptions::log_connections has kept. Each worker keeps at most 4,096, and counts
  // the rest in closed_dropped().
  std::vector<ClosedConnection> TakeClosed();
  uint64_t closed_dropped() const;

  // When the worker that is furthest behind last turned. An idle one turns every second. Any thread
  // may call this.
  Time last_turn() const;

 private:
  DataPlane(Engine engine, RelayOptions options);
  absl::Status StartThreads();

  Engine engine_;
  std::string fallback_reason_;
  std::unique_ptr<Crew> crew_;
  std::vector<std::unique_ptr<WorkerThread>> threads_;
};

}  // namespace apilb
