// A program written from the last release's docs/library.md and docs/flags.md. It must build
// unchanged against later releases. It relies on names only, so members may change their order or
// move into a base class.
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <string>
#include <string_view>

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

// Sets the members that Options and PoolOptions both have.
void SetPoolMembers(auto& options) {
  options.listen = {};
  options.backends = {"127.0.0.1"};
  options.backend_port = 1;
  options.extra_ports = {};
  options.discover = false;
  options.balance = apilb::Balance::kRoundRobin;
  options.balance = apilb::Balance::kLeastConnections;
  options.slow_start = seconds(1);
  options.prefer_local = false;
  options.auto_rebalance = seconds(0);
  for (const auto mode : {apilb::CheckMode::kHttps, apilb::CheckMode::kHttp, apilb::CheckMode::kTcp,
                          apilb::CheckMode::kNone}) {
    options.check.mode = mode;
  }
  options.check.path = "/readyz";
  options.check.interval = seconds(1);
  options.check.connect_timeout = seconds(2);
  options.check.timeout = seconds(10);
  options.check.rise = 2;
  options.check.fall = 2;
  options.check.server_name = "kubernetes";
  options.check.ca.file = options.check.ca.data = "";
  options.check.cert.file = "";
  options.check.key.file = "";
  options.check.token.file = "";
  options.check.kubeconfig = "";
  options.check.late_credentials = false;
  options.check.evict_after = seconds(4);
  options.check.evict_unready_after = seconds(30);
  options.max_connections = 100;
  options.backend_max_connections = 50;
  options.allow = {"127.0.0.0/8"};
  options.send_proxy = false;
  options.transparent = false;
  options.server_names = {};
  options.frontends = {};
}

apilb::PoolOptions Pool(const std::string& name) {
  apilb::PoolOptions pool;
  SetPoolMembers(pool);
  pool.name = name;
  pool.server_names = {name + ".test"};
  return pool;
}

apilb::Options AllOptions() {
  apilb::Options options;
  SetPoolMembers(options);
  options.listen = {"api=127.0.0.1:0"};
  options.connect_timeout = seconds(9);
  options.idle_timeout = seconds(0);
  options.source_addresses = {};
  options.max_connections_per_client = 0;
  options.accept_proxy = {};
  options.unmatched = apilb::Unmatched::kRefuse;
  options.unmatched = apilb::Unmatched::kDefault;
  options.hello_timeout = seconds(10);
  options.fleet = "";
  options.fleet_instance = "";
  options.services = "";
  options.services_names = {};
  options.services_networks = {};
  options.services_kubeconfig = "";
  options.workers = 1;
  for (const auto engine : {apilb::Engine::kAuto, apilb::Engine::kIoUring, apilb::Engine::kEpoll}) {
    options.engine = engine;
  }
  options.fast_paths.splice = false;  // --disable-fast-paths
  options.control_socket.clear();
  options.admin_listen = "127.0.0.2:0";
  options.state_file = "state.json";
  options.shutdown_delay = seconds(0);
  options.shutdown_grace = seconds(0);
  options.log_format = apilb::LogFormat::kText;
  options.log_format = apilb::LogFormat::kJson;
  options.log_connections = true;
  options.log_sink = [](std::string_view line) { std::cerr << line << '\n'; };
  options.pools = {Pool("configured")};
  return options;
}

// Compiles only if the values exist.
void Use(const auto&... /*values*/) {}

void ReadStatus(const apilb::ServerStatus& status) {
  Use(status.version, status.engine, status.workers, status.max_connections, status.admin_address,
      status.stopping, status.reloads, status.uptime);
  for (const auto& frontend : status.frontends) {
    Use(frontend.name, frontend.address, frontend.connections, frontend.connections_total,
        frontend.pool);
  }
  for (const auto& backend : status.backends) {
    Use(backend.address, backend.name, backend.health, backend.reason, backend.intent,
        backend.source, backend.weight, backend.priority, backend.max_connections, backend.usable,
        backend.connections, backend.connections_total, backend.closing, backend.health_age,
        backend.drain_left, backend.suspect, backend.restarted, backend.drained_by);
    for (const auto& port : backend.extra_ports) {
      Use(port.address, port.health, port.reason, port.intent, port.suspect, port.connections,
          port.connections_total);
    }
  }
  for (const auto& warning : status.warnings) Use(warning.kind, warning.message, warning.pool);
  for (const auto& pool : status.pools) {
    Use(pool.name, pool.source, pool.server_names, pool.backends, pool.ready, pool.usable,
        pool.connections, pool.connections_total, pool.shed_total, pool.trouble, pool.settings);
  }
  if (const auto& fleet = status.fleet) {
    Use(fleet->name, fleet->instance, fleet->version, fleet->reporting, fleet->why_not_reporting);
  }
}

bool Changed(const absl::StatusOr<apilb::Change>& change) {
  if (!change.ok()) std::cerr << change.status() << '\n';
  return change.ok() && change->changed && change->persisted && change->warning.empty();
}

// Gives each order to a Server or to one of its pools, with and without the optional arguments.
void GiveOrders(auto&& target) {
  const std::string address = "127.0.0.1:2";
  Require(
      Changed(target.Add({.address = address, .weight = 3, .priority = 4, .max_connections = 5})));
  Require(Changed(target.Drain(address)));
  Require(Changed(target.Undrain(address)));
  Require(Changed(target.Drain(address, milliseconds(60'000), Force::kNo)));
  Require(Changed(target.Remove(address)));
  Require(Changed(target.Set({{.address = address}}, Force::kYes)));
  Require(absl::IsFailedPrecondition(target.Remove(address, OpenConnections::kFinish).status()));
  Require(Changed(target.Remove(address, OpenConnections::kClose, Force::kYes)));
  Require(Changed(target.Reset()));
  Require(Changed(target.Set({}, Force::kYes)));
  Require(Changed(target.Reset(Force::kYes)));
  Require(target.Rebalance().ok() && target.Rebalance(milliseconds(1)).ok());
  Require(target.FailBack().ok() && target.FailBack(milliseconds(1)).ok());
}

void UsePools(Server& server) {
  GiveOrders(server.pool("configured"));
  Require(Changed(server.SetPool(Pool("ordered"))));
  Require(server.pools().size() == 3);
  Require(server.pool("ordered").status()->backends.at(0).address == "127.0.0.1:1");
  Require(Changed(server.RemovePool("ordered")));
  Require(absl::IsNotFound(server.pool("unknown").status().status()));
}

void UseConnections(Server& server) {
  for (const auto& each : server.connections()) {
    Use(each.frontend, each.client, each.backend, each.age, each.bytes_to_backend,
        each.bytes_to_client, each.pool);
  }
  apilb::ConnectionFilter filter;
  filter.client = "127.0.0.0/8";
  filter.backend = "127.0.0.1";
  filter.frontend = "api";
  filter.pool = "configured";
  Require(server.FindConnections(filter).value().empty());
  const auto clients = server.FindClients(filter);
  for (const auto& each : clients.value()) {
    Use(each.address, each.connections, each.bytes_to_backend, each.bytes_to_client, each.age);
  }
  Require(server.CloseClient(filter).value() == 0);
}

}  // namespace

int main() {
  const auto started = Server::Start(AllOptions());
  if (!started.ok()) std::cerr << started.status() << '\n';
  Require(started.ok());
  Server& server = **started;
  GiveOrders(server);
  UsePools(server);
  UseConnections(server);
  ReadStatus(server.status());
  Require(server.status().engine == "epoll" && !server.metrics().empty() && server.live());
  server.BeginStop();
  server.Stop();
  std::cout << "ok\n";
}
