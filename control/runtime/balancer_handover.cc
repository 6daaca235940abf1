// How a Balancer gives up everything that it has, and how another takes it over.
#include <algorithm>
#include <thread>
#include <unordered_map>

#include "control/runtime/balancer.h"

namespace apilb {
namespace {

// For HTTP requests under way. Traffic still flows meanwhile.
constexpr Duration kRequestsPatience = std::chrono::milliseconds(500);
// For log lines that were written during the pause.
constexpr Duration kLastLinesPatience = std::chrono::milliseconds(5);

bool WasUsable(const BackendSnapshot& backend) {
  return backend.listing.intent == Intent::kActive &&
         Rank(backend.health.state) <= kWorstUsableRank;
}

bool HasUsable(const Registry& registry) {
  return std::ranges::any_of(registry.backends(),
                             [](const auto& item) { return item.second.usable(); });
}

// Where only new names can give a usable backend, clients had better wait for the first than be
// turned away until it is known.
void LookUpUntilUsable(Registry& registry) {
  Resolver resolver([] {});
  resolver.SetNames({registry.names().begin(), registry.names().end()});
  const Time give_up = Clock::now() + OrderQueue::kLookUpPatience;
  for (size_t left = registry.names().size();
       left > 0 && !HasUsable(registry) && Clock::now() < give_up;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    for (const Resolution& resolution : resolver.TakeChanges()) {
      registry.OnResolution(resolution, Clock::now());
      --left;
    }
  }
}

}  // namespace

absl::Status Balancer::Inherit(const Handover& handover) {
  Restore(handover.frontends, handover.registry);
  if (HasUsable(*registry_) || std::ranges::none_of(handover.registry.backends, WasUsable)) {
    return absl::OkStatus();
  }
  LookUpUntilUsable(*registry_);
  if (HasUsable(*registry_)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the new config would leave no usable backend; check that the file is whole and that its "
      "names resolve, or first take the backends out with 'apilbctl remove --force'");
}

void Balancer::Adopt(Handover handover) {
  totals_ = handover.totals;
  std::vector<ConnectionRecord> connections = Link(std::move(handover.connections), handover);
  for (auto& [name, client] : listeners_.Supersede(handover.listeners)) {
    const Time now = Clock::now();
    connections.push_back({&FrontendNamed(name), client.Release(), now, now});
    connections.back().frontend->CountAdmitted();
  }
  Launch(std::move(connections));
}

Handover Balancer::Describe() {
  const std::lock_guard lock(mutex_);
  return DescribeWith({});
}

absl::Status Balancer::HandOver(const std::function<absl::Status(Handover&)>& leave) {
  std::unique_lock lock(mutex_);
  for (const auto& server : http_) server->set_accepting(false);
  turned_.wait_for(lock, kRequestsPatience, [this] {
    return orders_.empty() && std::ranges::none_of(http_, &HttpServer::busy);
  });
  observers_.Stop();
  LogClosedConnections();
  log_.Flush();

  Handover handover = DescribeWith(data_plane_->Quiesce());
  LogClosedConnections();
  log_.Flush(kLastLinesPatience);
  absl::Status failure = leave(handover);

  Serve(Link(std::move(handover.connections), handover));
  if (const absl::Status status = observers_.Start(); !status.ok()) {
    log_.Error("probes_stopped", {{"reason", std::string(status.message())}});
  }
  for (const auto& server : http_) server->set_accepting(true);
  Wake();
  return failure;
}

void Balancer::CountFailedReload() {
  const std::lock_guard lock(mutex_);
  ++totals_.failed_reloads;
}

Handover Balancer::DescribeWith(std::vector<ConnectionRecord> connections) {
  Handover handover{
      .totals = Totals(), .listeners = listeners_.records(), .registry = registry_->Snapshot()};
  std::unordered_map<const void*, uint32_t> index_of;
  for (const Frontend& frontend : frontends_) {
    index_of[&frontend] = handover.frontends.size();
    handover.frontends.push_back({frontend.name(), frontend.totals()});
  }
  uint32_t index = 0;
  for (const auto& [address, tracked] : registry_->backends())
    index_of[&tracked.backend()] = index++;

  handover.connections.reserve(connections.size());
  for (ConnectionRecord& record : connections) {
    HandedConnection& handed = handover.connections.emplace_back();
    handed.frontend = index_of.at(record.frontend);
    if (record.backend != nullptr) handed.backend = index_of.at(record.backend);
    for (const AttemptRecord& attempt : record.attempts) {
      handed.attempt_backends.push_back(index_of.at(attempt.backend));
    }
    handed.record = std::move(record);
  }
  return handover;
}

std::vector<ConnectionRecord> Balancer::Link(std::vector<HandedConnection> connections,
                                             const Handover& handover) {
  const auto backend_at = [&](uint32_t index) {
    return &registry_->backends().at(handover.registry.backends[index].address).backend();
  };
  std::vector<ConnectionRecord> records;
  records.reserve(connections.size());
  for (HandedConnection& handed : connections) {
    ConnectionRecord& record = records.emplace_back(std::move(handed.record));
    const FrontendSnapshot& frontend = handover.frontends[handed.frontend];
    record.frontend = &FrontendNamed(frontend.name, frontend.totals);
    record.backend = handed.backend ? backend_at(*handed.backend) : nullptr;
    for (size_t i = 0; i < record.attempts.size(); ++i) {
      record.attempts[i].backend = backend_at(handed.attempt_backends[i]);
    }
  }
  return records;
}

}  // namespace apilb
