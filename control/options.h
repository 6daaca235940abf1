#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "control/log_options.h"
#include "control/specs.h"
#include "dataplane/base/balance.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/engine.h"
#include "dataplane/base/fast_paths.h"
#include "healthcheck/probe/check_options.h"

namespace apilb {

inline constexpr size_t kMaxFrontends = 16;  // In one `listen`.
inline constexpr size_t kMaxFrontendsInAll = 250;
inline constexpr size_t kMaxPools = 4096;  // Beside the default one.
inline constexpr size_t kMaxBackendsInAll = 32768;
inline constexpr size_t kMaxServerNames = 64;  // Of one pool.
inline constexpr size_t kMaxExtraPorts = 10;
inline constexpr size_t kMaxSourceAddresses = 64;
inline constexpr size_t kMaxNetworks = 65536;  // In one `allow` or `accept_proxy`.
inline constexpr uint32_t kMaxConnectionsLimit = 1 << 22;
inline constexpr const char* kDefaultControlSocket = "/run/apilb/control.sock";

// The pool that the flags describe, and that a route or a call means unless it names one.
inline constexpr const char* kDefaultPool = "default";

// What becomes of a client whose server name no pool has.
enum class Unmatched : uint8_t { kDefault, kRefuse };

// A further pool. Each member means what that of Options does. It inherits none of their values.
struct PoolOptions {
  std::string name;
  std::vector<std::string> server_names;
  std::vector<std::string> frontends;
  std::vector<std::string> listen;
  std::vector<std::string> extra_ports;
  std::vector<std::string> backends;
  uint16_t backend_port = 6443;
  Balance balance = Balance::kLeastConnections;
  Duration slow_start = std::chrono::seconds(10);
  bool prefer_local = false;
  Duration auto_rebalance{};
  CheckOptions check;
  bool discover = false;
  uint32_t max_connections = kMaxConnectionsLimit;  // Of this pool, within those of the Server.
  uint32_t backend_max_connections = 0;
  std::vector<std::string> allow;  // Without FRONTEND=. A client must pass the Server's too.
  bool send_proxy = false;
  bool transparent = false;
};

// Everything that configures a Server. Each member is the flag of the same name, with the same
// default; docs/flags.md explains them.
struct Options {
  std::vector<std::string> listen = {":443"};  // As ParseFrontendSpec reads them.
  std::vector<std::string> backends;  // As ParseBackendSpec reads them, each with any +NAME=N.
  uint16_t backend_port = 6443;

  Balance balance = Balance::kLeastConnections;
  Duration slow_start = std::chrono::seconds(10);
  bool prefer_local = false;

  CheckOptions check;  // The --check* and --evict* flags, --kubeconfig and --late-credentials.
  bool discover = false;

  Duration connect_timeout = std::chrono::seconds(9);
  Duration idle_timeout{};  // Zero is never.

  uint32_t max_connections = 65536;
  int workers = 0;  // Zero leaves it to WorkerCount.
  Engine engine = Engine::kAuto;
  FastPaths fast_paths;  // All but those in --disable-fast-paths.

  std::string control_socket = kDefaultControlSocket;  // Empty is none.
  std::string admin_listen;                            // Empty is none.
  std::string state_file;  // Empty is none. The program defaults it from $STATE_DIRECTORY.

  Duration shutdown_delay{};
  Duration shutdown_grace = std::chrono::seconds(10);

  LogFormat log_format = LogFormat::kText;
  bool log_connections = false;
  LogSink log_sink;  // Not a flag. Empty is standard error.

  uint32_t backend_max_connections = 0;       // Zero is no limit.
  Duration auto_rebalance{};                  // Zero is off.
  std::vector<std::string> source_addresses;  // IP addresses.
  std::vector<std::string> extra_ports;       // [FRONTEND_PORT:]BACKEND_PORT

  std::vector<PoolOptions> pools;         // Not a flag, but a key of the config file.
  std::vector<std::string> server_names;  // NAME or *.NAME
  std::vector<std::string> frontends;     // On which those count. Empty is all of `listen`.
  Unmatched unmatched = Unmatched::kDefault;
  Duration hello_timeout = std::chrono::seconds(10);

  std::vector<std::string> allow;           // [FRONTEND=]CIDR
  std::vector<std::string> accept_proxy;    // [FRONTEND=]CIDR
  uint32_t max_connections_per_client = 0;  // Zero is no limit.
  bool send_proxy = false;
  bool transparent = false;

  std::string fleet;           // NAMESPACE/NAME. Empty is none.
  std::string fleet_instance;  // Empty is the host's name.
  std::string services;        // A label selector. Empty is none.
  std::vector<std::string> services_names;
  std::vector<std::string> services_networks;
  std::string services_kubeconfig;  // Empty is the pod's service account.
};

// Checks every value, and that they fit together. Opens no file and resolves no name. The error
// starts with "--FLAG: " or "pool 'NAME': ", and gives the remedy.
absl::Status Validate(const Options& options);

// Fails for a path that a Unix socket cannot have.
absl::Status CheckSocketPath(std::string_view path);

// These fail only for options that Validate refuses.

// Each has its own name: the first that was given none is "default", and later ones are named
// after their addresses.
absl::StatusOr<std::vector<FrontendSpec>> Frontends(const Options& options);
// Without duplicates, in the order written.
absl::StatusOr<std::vector<BackendSpec>> Backends(const Options& options);
// Without duplicates, in the order written, each with port 0.
absl::StatusOr<std::vector<Address>> SourceAddresses(const Options& options);
// Empty if there is no admin port.
absl::StatusOr<std::optional<Address>> AdminAddress(const Options& options);

// Options::workers; or for zero, one for each CPU that the process may use, up to 4.
int WorkerCount(const Options& options);

}  // namespace apilb
