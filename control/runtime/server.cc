#include "control/server.h"

#include "control/api/metrics.h"
#include "control/base/result.h"
#include "control/runtime/balancer.h"
#include "control/runtime/report.h"

namespace apilb {
namespace {

absl::Status CheckSpan(std::chrono::milliseconds span) {
  if (span.count() >= 0 && span <= std::chrono::floor<std::chrono::milliseconds>(kMaxDuration)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("a duration must be from 0 to " + FormatDuration(kMaxDuration));
}

absl::StatusOr<uint32_t> RebalanceDefaultPool(Balancer& balancer, std::chrono::milliseconds over,
                                              RebalanceScope scope) {
  APILB_RETURN_IF_ERROR(CheckSpan(over));
  return balancer.With([over, scope](Parts& parts) {
    return parts.pools.at(kDefaultPool)->Rebalance(over, scope, Clock::now());
  });
}

Readings ReadNow(Parts& parts) { return ReadParts(parts, Clock::now()); }

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Options& options,
                                                      Surroundings surroundings) {
  APILB_ASSIGN_OR_RETURN(std::unique_ptr<Balancer> balancer,
                         Balancer::Prepare(options, std::move(surroundings)));
  balancer->Begin();
  return std::make_unique<Server>(std::move(balancer));
}

Server::Server(std::unique_ptr<Balancer> balancer) : balancer_(std::move(balancer)) {}

Server::~Server() = default;

absl::StatusOr<Change> Server::Add(const BackendOrder& backend) {
  return balancer_->GiveOrder(kDefaultPool, {.kind = Order::Kind::kAdd}, {backend});
}

absl::StatusOr<Change> Server::Remove(std::string_view address, OpenConnections open, Force force) {
  return balancer_->GiveOrder(kDefaultPool,
                              {.kind = Order::Kind::kRemove,
                               .force = force == Force::kYes,
                               .close = open == OpenConnections::kClose},
                              {{.address = std::string(address)}});
}

absl::StatusOr<Change> Server::Set(const std::vector<BackendOrder>& backends, Force force) {
  return balancer_->GiveOrder(kDefaultPool,
                              {.kind = Order::Kind::kSet, .force = force == Force::kYes}, backends);
}

absl::StatusOr<Change> Server::Drain(std::string_view address,
                                     std::optional<std::chrono::milliseconds> deadline,
                                     Force force) {
  if (deadline) APILB_RETURN_IF_ERROR(CheckSpan(*deadline));
  return balancer_->GiveOrder(
      kDefaultPool,
      {.kind = Order::Kind::kDrain, .force = force == Force::kYes, .deadline = deadline},
      {{.address = std::string(address)}});
}

absl::StatusOr<Change> Server::Undrain(std::string_view address) {
  return balancer_->GiveOrder(kDefaultPool, {.kind = Order::Kind::kUndrain},
                              {{.address = std::string(address)}});
}

absl::StatusOr<Change> Server::Reset(Force force) {
  return balancer_->GiveOrder(kDefaultPool,
                              {.kind = Order::Kind::kReset, .force = force == Force::kYes}, {});
}

absl::StatusOr<uint32_t> Server::Rebalance(std::chrono::milliseconds over) {
  return RebalanceDefaultPool(*balancer_, over, RebalanceScope::kBestPriority);
}

absl::StatusOr<uint32_t> Server::FailBack(std::chrono::milliseconds over) {
  return RebalanceDefaultPool(*balancer_, over, RebalanceScope::kFailBack);
}

ServerStatus Server::status() const { return balancer_->With(ReadNow).Status(); }

std::vector<ConnectionStatus> Server::connections() const {
  return balancer_->With([](Parts& parts) { return ListConnections(parts, Clock::now()); });
}

std::string Server::metrics() const { return RenderMetrics(balancer_->With(ReadNow)); }

bool Server::live() const { return balancer_->Live(); }

void Server::BeginStop() { balancer_->BeginStop(); }

bool Server::stopped() const {
  return balancer_->With([](Parts& parts) { return parts.stop.over(); });
}

void Server::Stop() {
  balancer_->BeginStop();
  balancer_->AwaitStopped();
}

}  // namespace apilb
