// apilb as a library.
//
//   apilb::Options options;
//   ...
//   absl::StatusOr<std::unique_ptr<apilb::Server>> server = apilb::Server::Start(options);
//   if (!server.ok()) return server.status();
//   (*server)->Add({.address = "192.0.2.11:6443"});
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "control/options.h"
#include "control/status.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

class Balancer;

// A backend to add. What is left out stays as it was, or is 1, 0 and 0 for a new backend.
struct BackendOrder {
  std::string address;             // As in --backends. A name stands for each of its addresses.
  std::optional<uint32_t> weight;  // 1 to 1,000.
  std::optional<int> priority;     // 0 to 1,000. Lower is better.
  std::optional<uint32_t> max_connections;  // 0 leaves it to Options::backend_max_connections.
};

// Whether an order may leave clients only worse backends than they have.
enum class Force : bool { kNo, kYes };
// What becomes of the open connections of a removed backend.
enum class OpenConnections : bool { kFinish, kClose };

// What the program around a Server may give it.
struct Surroundings {
  // Listening sockets for the frontends written NAME=systemd, by name.
  std::multimap<std::string, Descriptor> listeners;
  // Takes the socket of a client that has asked for a reload, and owes it an HTTP reply. It must
  // not block or call the Server. Without it, such a request gets 501.
  std::function<void(Descriptor)> reload;
};

// The orders for one pool of a Server, which must outlive it. They mean what the Server's do, and
// give kNotFound if there is no such pool.
class PoolHandle {
 public:
  PoolHandle(Balancer& balancer, std::string name) : balancer_(&balancer), name_(std::move(name)) {}

  absl::StatusOr<Change> Add(const BackendOrder& backend);
  absl::StatusOr<Change> Remove(std::string_view address,
                                OpenConnections open = OpenConnections::kFinish,
                                Force force = Force::kNo);
  absl::StatusOr<Change> Set(const std::vector<BackendOrder>& backends, Force force = Force::kNo);
  absl::StatusOr<Change> Drain(std::string_view address,
                               std::optional<std::chrono::milliseconds> deadline = {},
                               Force force = Force::kNo);
  absl::StatusOr<Change> Undrain(std::string_view address);
  absl::StatusOr<Change> Reset(Force force = Force::kNo);
  absl::StatusOr<uint32_t> Rebalance(std::chrono::milliseconds over = std::chrono::seconds(60));
  absl::StatusOr<uint32_t> FailBack(std::chrono::milliseconds over = std::chrono::seconds(60));
  // The Server's status, with this pool's backends.
  absl::StatusOr<ServerStatus> status() const;

 private:
  Balancer* balancer_;
  std::string name_;
};

// A running load balancer, on threads of its own that block every signal. It touches no flags,
// signal handlers, resource limits or global logger, so a process may have several.
//
// Thread-safe. An order is idempotent and in force on return. A refused one changes nothing:
//   kInvalidArgument     a malformed address or value, apilb's own frontend, or over a limit
//   kNotFound            there is no such backend or pool
//   kFailedPrecondition  it would leave only worse backends, and was not forced; or the pool or its
//                        server name belongs to another
class Server {
 public:
  // Returns once every frontend accepts. The error names the cause and the remedy.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Options& options,
                                                       Surroundings surroundings = {});
  // For the handover, which builds a Balancer from a running one.
  explicit Server(std::unique_ptr<Balancer> balancer);
  // Resets the connections that are left. See Stop.
  ~Server();

  // These eight are for the default pool.

  // Leaves a drain in place.
  absl::StatusOr<Change> Add(const BackendOrder& backend);
  // Succeeds if there is no such backend.
  absl::StatusOr<Change> Remove(std::string_view address,
                                OpenConnections open = OpenConnections::kFinish,
                                Force force = Force::kNo);
  // Adds `backends` and removes all others, in one step.
  absl::StatusOr<Change> Set(const std::vector<BackendOrder>& backends, Force force = Force::kNo);
  // Stops sending it clients. A deadline also closes those it has, at a steady pace until then.
  absl::StatusOr<Change> Drain(std::string_view address,
                               std::optional<std::chrono::milliseconds> deadline = {},
                               Force force = Force::kNo);
  absl::StatusOr<Change> Undrain(std::string_view address);
  // Forgets every order: back to the Options.
  absl::StatusOr<Change> Reset(Force force = Force::kNo);
  // Starts to close what each backend holds beyond its share, and returns how many that is.
  // kFailedPrecondition under round-robin.
  absl::StatusOr<uint32_t> Rebalance(std::chrono::milliseconds over = std::chrono::seconds(60));
  // Rebalance, which also moves the clients of worse priorities to the best one that is ready.
  absl::StatusOr<uint32_t> FailBack(std::chrono::milliseconds over = std::chrono::seconds(60));

  PoolHandle pool(std::string name) const { return {*balancer_, std::move(name)}; }
  // Makes a pool, or replaces all that an earlier call said of it. It can have no `listen` and no
  // `extra_ports`, and its credentials must be files, which the state file can name.
  absl::StatusOr<Change> SetPool(const PoolOptions& pool, Force force = Force::kNo);
  // Its open connections finish. Succeeds if there is no such pool.
  absl::StatusOr<Change> RemovePool(const std::string& name);
  std::vector<PoolStatus> pools() const;

  ServerStatus status() const;
  std::vector<ConnectionStatus> connections() const;
  // These three give kNotFound for a filter that names an unknown frontend or pool.
  absl::StatusOr<std::vector<ConnectionStatus>> FindConnections(
      const ConnectionFilter& filter) const;
  // Those with the most connections come first.
  absl::StatusOr<std::vector<ClientStatus>> FindClients(const ConnectionFilter& filter = {}) const;
  // Resets those connections, and returns how many. The filter must name a client.
  absl::StatusOr<uint32_t> CloseClient(const ConnectionFilter& filter);
  // In the Prometheus text format.
  std::string metrics() const;
  // Whether every worker has turned in the last 5 s, and the probes run. It never waits, so it
  // suits a watchdog.
  bool live() const;

  // Reports not ready but serves for Options::shutdown_delay, stops accepting, and waits up to
  // Options::shutdown_grace for connections to end. Returns at once; see stopped().
  void BeginStop();
  // Whether that is over, so that the Server may be destroyed.
  bool stopped() const;
  // BeginStop, and waits until stopped().
  void Stop();

  // For the handover.
  Balancer& balancer() { return *balancer_; }

 private:
  std::unique_ptr<Balancer> balancer_;
};

}  // namespace apilb
