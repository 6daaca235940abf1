#include "control/base/result.h"
#include "control/runtime/balancer.h"
#include "control/runtime/report.h"
#include "control/server.h"

namespace apilb {
namespace {

absl::Status CheckSpan(std::chrono::milliseconds span) {
  if (span.count() >= 0 && span <= std::chrono::floor<std::chrono::milliseconds>(kMaxDuration)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("a duration must be from 0 to " + FormatDuration(kMaxDuration));
}

absl::StatusOr<uint32_t> RebalancePool(Balancer& balancer, const std::string& name,
                                       std::chrono::milliseconds over, RebalanceScope scope) {
  APILB_RETURN_IF_ERROR(CheckSpan(over));
  return balancer.With([&](Parts& parts) -> absl::StatusOr<uint32_t> {
    APILB_ASSIGN_OR_RETURN(Pool * pool, parts.pools->Find(name));
    return pool->Rebalance(over, scope, Clock::now());
  });
}

}  // namespace

absl::StatusOr<Change> PoolHandle::Add(const BackendOrder& backend) {
  return balancer_->GiveOrder(name_, {.kind = Order::Kind::kAdd}, {backend});
}

absl::StatusOr<Change> PoolHandle::Remove(std::string_view address, OpenConnections open,
                                          Force force) {
  return balancer_->GiveOrder(name_,
                              {.kind = Order::Kind::kRemove,
                               .force = force == Force::kYes,
                               .close = open == OpenConnections::kClose},
                              {{.address = std::string(address)}});
}

absl::StatusOr<Change> PoolHandle::Set(const std::vector<BackendOrder>& backends, Force force) {
  return balancer_->GiveOrder(name_, {.kind = Order::Kind::kSet, .force = force == Force::kYes},
                              backends);
}

absl::StatusOr<Change> PoolHandle::Drain(std::string_view address,
                                         std::optional<std::chrono::milliseconds> deadline,
                                         Force force) {
  if (deadline) APILB_RETURN_IF_ERROR(CheckSpan(*deadline));
  return balancer_->GiveOrder(
      name_, {.kind = Order::Kind::kDrain, .force = force == Force::kYes, .deadline = deadline},
      {{.address = std::string(address)}});
}

absl::StatusOr<Change> PoolHandle::Undrain(std::string_view address) {
  return balancer_->GiveOrder(name_, {.kind = Order::Kind::kUndrain},
                              {{.address = std::string(address)}});
}

absl::StatusOr<Change> PoolHandle::Reset(Force force) {
  return balancer_->GiveOrder(name_, {.kind = Order::Kind::kReset, .force = force == Force::kYes},
                              {});
}

absl::StatusOr<uint32_t> PoolHandle::Rebalance(std::chrono::milliseconds over) {
  return RebalancePool(*balancer_, name_, over, RebalanceScope::kBestPriority);
}

absl::StatusOr<uint32_t> PoolHandle::FailBack(std::chrono::milliseconds over) {
  return RebalancePool(*balancer_, name_, over, RebalanceScope::kFailBack);
}

absl::StatusOr<ServerStatus> PoolHandle::status() const {
  return balancer_->With([this](Parts& parts) -> absl::StatusOr<ServerStatus> {
    APILB_RETURN_IF_ERROR(parts.pools->Find(name_).status());
    return ReadParts(parts, {name_}, Clock::now()).Status();
  });
}

}  // namespace apilb
