// The half of Pools that takes orders.
#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/base/result.h"
#include "control/base/text.h"
#include "control/config/pool_settings.h"
#include "control/pools/pools.h"

namespace apilb {
namespace {

absl::Status PoolIsConfigured(const std::string& name) {
  return absl::FailedPreconditionError(
      absl::StrCat("the pool ", Quoted(name),
                   " is in the config; edit that and reload, or order its backends with --pool"));
}

absl::Status PoolIsOfService(const std::string& name) {
  return absl::FailedPreconditionError(
      absl::StrCat("the pool ", Quoted(name),
                   " follows a Service; edit that, or order its backends with --pool"));
}

}  // namespace

void Pools::Enqueue(Pool& pool, Order order, OrderQueue::Done done, OrderQueue::Guard guard,
                    Time now) {
  pool.Give(std::move(order), std::move(done), now, std::move(guard));
  with_orders_.insert(pool.name());
  host_.notify();
}

absl::Status Pools::CheckRoomForPool() const {
  if (pools_.size() - removed_.size() <= kMaxPools) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("at most ", kMaxPools, " pools are allowed"));
}

absl::Status Pools::CheckRoom(const Pool& pool, const Order& order, Time now) const {
  size_t more = 0;
  if (order.kind == Order::Kind::kAdd) {
    more = pool.registry().StatusOf(order.targets.front().spec, now).ok() ? 0 : 1;
  } else if (order.kind == Order::Kind::kSet) {
    more =
        order.targets.size() - std::min(order.targets.size(), pool.registry().listings().members());
  }
  more *= 1 + pool.registry().ports().ports().size();
  if (more == 0 || backends_in_all_ + more <= kMaxBackendsInAll) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("all pools together may have ", kMaxBackendsInAll, " backends"));
}

void Pools::Give(const std::string& name, Order order, const std::vector<BackendOrder>& targets,
                 OrderQueue::Done done, Time now) {
  const absl::StatusOr<Pool*> found = Find(name);
  if (!found.ok()) return done(found.status());
  Pool& pool = **found;
  auto parsed = ParseTargets(targets, pool.options().backend_port);
  if (!parsed.ok()) return done(parsed.status());
  order.targets = *std::move(parsed);
  const auto guard = [this, &pool](const Order& due, const OrderQueue::Step& apply,
                                   Time then) -> absl::StatusOr<bool> {
    // Its last connections may still be closed.
    if (pool.source() == PoolSource::kRemoved && due.kind != Order::Kind::kRemove) {
      return absl::NotFoundError("the pool " + Quoted(pool.name()) + " has been removed");
    }
    APILB_RETURN_IF_ERROR(CheckRoom(pool, due, then));
    return apply();
  };
  Enqueue(pool, std::move(order), std::move(done), {guard}, now);
}

absl::StatusOr<PoolOptions> Pools::Merge(const PoolOrder& order) const {
  Settings settings = order.settings;
  const auto found = pools_.find(order.name);
  const PoolSource source = found != pools_.end() ? found->second->source() : PoolSource::kRemoved;
  if (source == PoolSource::kConfig) return PoolIsConfigured(order.name);
  if (source == PoolSource::kService) return PoolIsOfService(order.name);
  if (source == PoolSource::kApi) {
    settings.insert(found->second->settings().begin(), found->second->settings().end());
  } else {
    APILB_RETURN_IF_ERROR(CheckRoomForPool());
  }
  APILB_ASSIGN_OR_RETURN(PoolOptions pool, PoolFromSettings(order.name, settings));
  APILB_RETURN_IF_ERROR(CheckOrderedPool(pool));
  APILB_RETURN_IF_ERROR(InPool(order.name, CheckSavable(ChangedPoolSettings(pool))));
  APILB_RETURN_IF_ERROR(InPool(order.name, router_.Check(order.name, pool)));
  return pool;
}

// A new pool waits for its names as a removed one, which nothing leads to. So a refusal leaves
// nothing behind.
void Pools::Set(PoolOrder order, OrderQueue::Done done, Time now) {
  const absl::StatusOr<PoolOptions> merged = Merge(order);
  if (!merged.ok()) return done(merged.status());
  auto targets =
      ParseTargets(order.backends.value_or(std::vector<BackendOrder>()), merged->backend_port);
  if (!targets.ok()) return done(targets.status());
  const auto found = pools_.find(order.name);
  const Pool* old = found != pools_.end() ? found->second.get() : nullptr;
  // A disk may hang, so the files are read on another thread.
  std::shared_ptr<CredentialWatch> files;
  if (old == nullptr || old->source() != PoolSource::kApi ||
      old->settings() != ChangedPoolSettings(*merged)) {
    auto started = CredentialWatch::Start(
        merged->check, CaFlag(merged->discover), [](const std::string&) {},
        CredentialWatch::FirstRead::kLater, &threads_.files);
    if (!started.ok()) return done(InPool(order.name, started.status()));
    files = *std::move(started);
  }
  if (old != nullptr && old->source() == PoolSource::kRemoved && old->connections() > 0)
    MakeWayFor(order.name);
  if (!pools_.contains(order.name)) {
    const PoolSnapshot empty{.name = order.name, .source = PoolSource::kRemoved};
    const absl::Status started =
        StartOne(OptionsOfRemoved(), empty, CredentialWatch::FirstRead::kNow, now);
    if (!started.ok()) return done(started);
  }
  Pool& pool = *pools_.at(order.name);
  Order change{.kind = order.backends ? Order::Kind::kSet : Order::Kind::kKeep,
               .targets = *std::move(targets),
               .force = order.force,
               .ends_discovery = !merged->discover};
  std::optional<OrderTrial::Method> trial_method;
  if (files) trial_method = pool.TrialMethod(*merged, files->current());
  const auto loaded = [files] { return !files || files->current()() != nullptr; };
  auto guard = [this, &pool, files, loaded, order = std::move(order)](
                   const Order& due, const OrderQueue::Step& apply,
                   Time then) -> absl::StatusOr<bool> {
    // Other orders may have come between.
    if (pool.name() != order.name) {
      return InPool(order.name,
                    absl::FailedPreconditionError(
                        "it was removed and made anew while this order waited; repeat the order"));
    }
    APILB_ASSIGN_OR_RETURN(const PoolOptions wanted, Merge(order));
    APILB_RETURN_IF_ERROR(CheckRoom(pool, due, then));
    Settings settings = ChangedPoolSettings(wanted);
    const bool is_new = pool.source() == PoolSource::kRemoved;
    if (!is_new && settings == pool.settings()) return apply();
    if (!loaded())
      return InPool(pool.name(), absl::UnavailableError(
                                     "its credentials were not read in time; check their disk"));
    if (files) APILB_RETURN_IF_ERROR(InPool(pool.name(), files->status()));
    APILB_RETURN_IF_ERROR(apply().status());
    pool.Redefine(wanted, PoolSource::kApi, std::move(settings), then);
    pool.log().Info(is_new ? "pool_added" : "pool_changed");
    router_.Claim(pool.published(), pool.options());
    router_.Publish();
    ReviewServices();
    return true;
  };
  Enqueue(pool, std::move(change), std::move(done),
          {std::move(guard), loaded, std::move(trial_method)}, now);
}

void Pools::Remove(const std::string& name, OrderQueue::Done done, Time now) {
  const auto found = pools_.find(name);
  if (found != pools_.end() && found->second->source() == PoolSource::kConfig) {
    return done(PoolIsConfigured(name));
  }
  if (found != pools_.end() && found->second->source() == PoolSource::kService) {
    return done(PoolIsOfService(name));
  }
  // Even the answer that there is none says whether the disk agrees.
  if (found == pools_.end()) {
    return Enqueue(*pools_.at(kDefaultPool), {.kind = Order::Kind::kKeep}, std::move(done), {},
                   now);
  }
  Pool& pool = *found->second;
  const auto guard = [this, &pool](const Order& /*reset*/, const OrderQueue::Step& apply,
                                   Time then) -> absl::StatusOr<bool> {
    if (pool.source() != PoolSource::kApi) return false;
    router_.Claim(pool.published(), OptionsOfRemoved());
    router_.Publish();
    APILB_RETURN_IF_ERROR(apply().status());
    pool.Redefine(OptionsOfRemoved(), PoolSource::kRemoved, {}, then);
    pool.log().Info("pool_removed", {{"connections", pool.connections()}});
    ReviewServices();
    return true;
  };
  Enqueue(pool, {.kind = Order::Kind::kReset, .force = true}, std::move(done), {guard}, now);
}

}  // namespace apilb
