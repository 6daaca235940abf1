// Uses all that the last release's public headers declare, and the types that they name. It must
// build unchanged against later ones. Designated initialisers hold the members to their order, and
// typed values hold them to their types.
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "control/options.h"
#include "control/server.h"
#include "control/status.h"

namespace {

using apilb::Force;
using apilb::OpenConnections;
using apilb::Server;
using std::chrono::milliseconds;
using std::chrono::seconds;

void Require(bool holds, int line = __builtin_LINE()) {
  if (holds) return;
  std::cerr << "the requirement on line " << line << " does not hold\n";
  std::abort();
}

// A value that initialises a member of exactly this type, and of no other.
template <typename Type>
struct Exactly {
  template <typename Member>
  requires std::is_same_v<Member, Type>
  operator Member() const {  // NOLINT(google-explicit-constructor): converting is its purpose.
    return value;
  }
  Type value{};
};

using Text = Exactly<std::string>;
using Flag = Exactly<bool>;

apilb::Options AllOptions() {
  const apilb::CredentialSource none = {.file = Text(), .data = Text()};
  Require(none.empty());
  return {.listen = std::vector<std::string>{"api=127.0.0.1:0"},
          .backends = std::vector<std::string>{"127.0.0.1"},
          .backend_port = Exactly<uint16_t>{1},
          .balance = apilb::Balance::kLeastConnections,
          .slow_start = Exactly<apilb::Duration>{seconds(1)},
          .prefer_local = Flag(),
          .check = apilb::CheckOptions{.mode = apilb::CheckMode::kNone,
                                       .path = Text{"/readyz"},
                                       .interval = seconds(1),
                                       .connect_timeout = seconds(2),
                                       .timeout = seconds(10),
                                       .rise = Exactly<int>{2},
                                       .fall = Exactly<int>{2},
                                       .server_name = Text{"kubernetes"},
                                       .ca = none,
                                       .cert = none,
                                       .key = none,
                                       .token = none,
                                       .kubeconfig = Text(),
                                       .evict_after = seconds(4),
                                       .evict_unready_after = seconds(30)},
          .discover = Flag(),
          .connect_timeout = Exactly<apilb::Duration>{seconds(9)},
          .idle_timeout = Exactly<apilb::Duration>(),
          .max_connections = Exactly<uint32_t>{100},
          .workers = Exactly<int>{1},
          .engine = apilb::Engine::kEpoll,
          .fast_paths = apilb::FastPaths{.defer_taskrun = true,
                                         .registered_ring = true,
                                         .multishot_accept = true,
                                         .multishot_receive = true,
                                         .receive_cap = true,
                                         .batch_send = true,
                                         .no_iowait = true,
                                         .splice = false},
          .control_socket = Text(),
          .admin_listen = Text{"127.0.0.2:0"},
          .state_file = Text{"state.json"},
          .shutdown_delay = Exactly<apilb::Duration>(),
          .shutdown_grace = Exactly<apilb::Duration>(),
          .log_format = apilb::LogFormat::kJson,
          .log_connections = Flag{true},
          .log_sink = apilb::LogSink([](std::string_view line) { std::cerr << line << '\n'; })};
}

void UseOptions(const apilb::Options& options) {
  constexpr size_t kFrontends = apilb::kMaxFrontends;
  constexpr uint32_t kConnections = apilb::kMaxConnectionsLimit;
  constexpr const char* kSocket = apilb::kDefaultControlSocket;
  static_assert(kFrontends >= 16 && kConnections >= 1 << 22);
  const apilb::Options defaults;
  Require(defaults.control_socket == kSocket);
  Require(defaults.balance != apilb::Balance::kRoundRobin);
  Require(defaults.engine == apilb::Engine::kAuto && defaults.engine != apilb::Engine::kIoUring);
  Require(defaults.log_format == apilb::LogFormat::kText);
  Require(defaults.check.mode == apilb::CheckMode::kHttps);
  static_assert(apilb::CheckMode::kHttp != apilb::CheckMode::kTcp);

  const absl::Status valid = apilb::Validate(options);
  Require(valid.ok());
  Require(apilb::CheckSocketPath(kSocket).ok());
  Require(apilb::WorkerCount(options) == 1);
  const absl::StatusOr<std::vector<apilb::FrontendSpec>> frontends = apilb::Frontends(options);
  const apilb::FrontendSpec frontend = {.name = "api",
                                        .address = apilb::Address::FromIp("127.0.0.1", 0)};
  Require(frontends.ok() && frontends->at(0) == frontend);
  const absl::StatusOr<std::vector<apilb::BackendSpec>> backends = apilb::Backends(options);
  const apilb::BackendSpec backend = {.host = "127.0.0.1", .port = 1};
  Require(backends.ok() && backends->at(0) == backend);
  const absl::StatusOr<std::optional<apilb::Address>> admin = apilb::AdminAddress(options);
  Require(admin.ok() && admin->value_or(apilb::Address()).ToString() == "127.0.0.2:0");
}

void UseStatus() {
  const apilb::FrontendStatus frontend = {.name = Text(),
                                          .address = Text(),
                                          .connections = Exactly<uint32_t>(),
                                          .connections_total = Exactly<uint64_t>()};
  const apilb::BackendStatus backend = {.address = Text(),
                                        .name = Text(),
                                        .health = Text(),
                                        .reason = Text(),
                                        .intent = Text(),
                                        .source = Text(),
                                        .weight = Exactly<uint32_t>(),
                                        .priority = Exactly<int>(),
                                        .usable = Flag(),
                                        .connections = Exactly<uint32_t>(),
                                        .connections_total = Exactly<uint64_t>(),
                                        .closing = Exactly<uint32_t>(),
                                        .health_age = Exactly<milliseconds>(),
                                        .drain_left = std::optional<milliseconds>()};
  [[maybe_unused]] const apilb::ServerStatus server = {.version = Text(),
                                                       .engine = Text(),
                                                       .workers = Exactly<int>(),
                                                       .max_connections = Exactly<uint32_t>(),
                                                       .admin_address = Text(),
                                                       .stopping = Flag(),
                                                       .reloads = Exactly<uint64_t>(),
                                                       .uptime = Exactly<milliseconds>(),
                                                       .frontends = std::vector{frontend},
                                                       .backends = std::vector{backend}};
  [[maybe_unused]] const apilb::ConnectionStatus connection = {
      .frontend = Text(),
      .client = Text(),
      .backend = Text(),
      .age = Exactly<milliseconds>(),
      .bytes_to_backend = Exactly<uint64_t>(),
      .bytes_to_client = Exactly<uint64_t>()};
  [[maybe_unused]] const apilb::Change change = {
      .changed = Flag(), .persisted = Flag(), .warning = Text()};
}

bool Changed(const absl::StatusOr<apilb::Change>& change) { return change.ok() && change->changed; }

// Each order both with its default arguments and with all of them.
void GiveOrders(Server& server) {
  const apilb::BackendOrder order = {.address = Text{"127.0.0.1:2"},
                                     .weight = std::optional<uint32_t>(3),
                                     .priority = std::optional<int>(4)};
  const std::string_view address = order.address;
  Require(Changed(server.Add(order)));
  Require(server.status().backends.at(1).weight == 3);
  Require(Changed(server.Drain(address)));
  Require(Changed(server.Undrain(address)));
  Require(Changed(server.Drain(address, milliseconds(60'000), Force::kNo)));
  Require(Changed(server.Remove(address)));
  Require(Changed(server.Set({order})));
  Require(absl::IsFailedPrecondition(server.Remove(address, OpenConnections::kFinish).status()));
  Require(Changed(server.Remove(address, OpenConnections::kClose, Force::kYes)));
  Require(Changed(server.Reset()));
  Require(Changed(server.Set(std::vector<apilb::BackendOrder>(), Force::kYes)));
  Require(Changed(server.Reset(Force::kYes)));
  const absl::StatusOr<uint32_t> closing = server.Rebalance();
  Require(closing.ok() && server.Rebalance(milliseconds(1)).ok());
}

void UseServer(const apilb::Options& options) {
  apilb::Surroundings surroundings = {
      .listeners = std::multimap<std::string, apilb::Descriptor>(),
      .reload = std::function<void(apilb::Descriptor)>([](apilb::Descriptor) {})};
  const absl::StatusOr<std::unique_ptr<Server>> started =
      Server::Start(options, std::move(surroundings));
  Require(started.ok());
  Server& server = **started;
  GiveOrders(server);

  const Server& reader = server;
  const apilb::ServerStatus status = reader.status();
  const std::vector<apilb::ConnectionStatus> connections = reader.connections();
  const std::string metrics = reader.metrics();
  Require(status.engine == "epoll" && connections.empty() && !metrics.empty());
  Require(reader.live() && !reader.stopped());
  // Only apilb itself can make or use a Balancer.
  static_assert(std::is_constructible_v<Server, std::unique_ptr<apilb::Balancer>>);
  static_assert(std::is_same_v<decltype(server.balancer()), apilb::Balancer&>);

  server.BeginStop();
  server.Stop();
  Require(reader.stopped());
}

}  // namespace

int main() {
  const apilb::Options options = AllOptions();
  UseOptions(options);
  UseStatus();
  UseServer(options);
  Require(Server::Start(options).ok());
  std::cout << "ok\n";
}
