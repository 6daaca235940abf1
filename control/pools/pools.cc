#include "control/pools/pools.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/base/result.h"
#include "control/base/text.h"
#include "control/config/frontend_plan.h"
#include "control/config/pool_settings.h"

namespace apilb {
namespace {

// It bounds how late a pool sees what nothing announces, such as the end of a last connection.
constexpr Duration kLongestPoolSleep = std::chrono::seconds(5);
// For each pool, the least time between two searches of them all. A search takes far less.
constexpr Duration kBetweenScans = std::chrono::microseconds(50);
constexpr size_t kFewPools = 16;

}  // namespace

Pools::Pools(const Options& options, Pool::Host host)
    : options_(options),
      host_(std::move(host)),
      agenda_(host_.notify),
      router_(options, host_.workers),
      services_(options.services.empty() ? nullptr
                                         : std::make_unique<ServicePools>(options, host_, *this)) {}

// With no active backend it could evict nothing, so it needs no probes.
PoolOptions Pools::OptionsOfRemoved() { return {.check = {.mode = CheckMode::kNone}}; }

absl::Status Pools::Start(const std::vector<PoolSnapshot>& previous, bool reloading, Time now) {
  using FirstRead = CredentialWatch::FirstRead;
  std::map<std::string, PoolSnapshot> left;
  for (const PoolSnapshot& snapshot : previous) left.emplace(snapshot.name, snapshot);
  const auto take = [&left](const std::string& name, Settings settings) {
    auto found = left.extract(name);
    PoolSnapshot snapshot = found ? std::move(found.mapped()) : PoolSnapshot{name};
    // The config takes over from the orders or the Service that made the pool.
    SavedState& saved = snapshot.registry.saved;
    if (snapshot.source != PoolSource::kConfig) saved = {.drained = saved.drained};
    snapshot.source = PoolSource::kConfig;
    snapshot.settings = std::move(settings);
    return snapshot;
  };

  if (!reloading) APILB_RETURN_IF_ERROR(CheckAccessToServices(options_));
  const std::vector<PoolOptions> configured = ConfiguredPools(options_);
  APILB_RETURN_IF_ERROR(StartOne(configured.front(), take(kDefaultPool, {}), FirstRead::kNow, now));
  router_.set_default(pools_.at(kDefaultPool)->published());
  // Traffic waits meanwhile, and the rehearsal has read the files.
  const FirstRead first_read = reloading ? FirstRead::kLater : FirstRead::kNow;
  for (const PoolOptions& pool : options_.pools) {
    APILB_RETURN_IF_ERROR(
        StartOne(pool, take(pool.name, ChangedPoolSettings(pool)), first_read, now));
  }
  for (auto& [name, snapshot] : left) {
    if (snapshot.source == PoolSource::kApi) {
      APILB_ASSIGN_OR_RETURN(const PoolOptions pool, PoolFromSettings(name, snapshot.settings));
      APILB_RETURN_IF_ERROR(CheckOrderedPool(pool));
      // A file that one pool has lost must not keep all of them from starting.
      APILB_RETURN_IF_ERROR(StartOne(pool, snapshot, FirstRead::kLater, now));
    } else if (snapshot.source == PoolSource::kService && services_) {
      continue;  // It gets only the names that the others leave.
    } else if (reloading) {
      snapshot.source = PoolSource::kRemoved;
      snapshot.settings.clear();
      snapshot.registry.saved = {};
      APILB_RETURN_IF_ERROR(StartOne(OptionsOfRemoved(), snapshot, FirstRead::kNow, now));
    } else {
      gone_.push_back(name);
    }
  }
  for (const auto& [name, snapshot] : left) {
    if (snapshot.source != PoolSource::kService || !services_) continue;
    APILB_RETURN_IF_ERROR(services_->Restore(snapshot, now));
  }
  router_.Publish();
  return absl::OkStatus();
}

absl::Status Pools::CheckSavedPools() const {
  for (const auto& [name, pool] : pools_) {
    APILB_RETURN_IF_ERROR(InPool(name, RoutingFrontends(options_, pool->options()).status()));
  }
  if (pools_.size() - removed_.size() <= kMaxPools + 1) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the config and 'pool set' together may have ", kMaxPools, " pools"));
}

absl::Status Pools::CheckHost(Time give_up) {
  for (const auto& [name, pool] : pools_) {
    if (pool->source() != PoolSource::kConfig) continue;
    APILB_RETURN_IF_ERROR(InPool(name, pool->CheckExtraPorts(give_up)));
    APILB_RETURN_IF_ERROR(InPool(name, pool->CheckTransparent(give_up)));
  }
  return absl::OkStatus();
}

absl::Status Pools::StartOne(const PoolOptions& options, const PoolSnapshot& snapshot,
                             CredentialWatch::FirstRead first_read, Time now) {
  const std::string& name = snapshot.name;
  Pool::Host host = host_;
  host.notify = [this, name] { agenda_.Call(name); };
  host.threads = &threads_;
  host.router = &router_;
  host.sources = SourceAddresses(options_).value();
  if (name == kDefaultPool && !options_.fleet.empty()) host.fleet = &options_;
  auto started = Pool::Start(options, std::move(host), snapshot, now, first_read);
  if (!started.ok()) return InPool(name, started.status());
  Pool& pool = *(pools_[name] = *std::move(started));
  router_.Claim(pool.published(), options);
  agenda_.Plan(name, kLongAgo);
  Tally(pool);
  return absl::OkStatus();
}

Time Pools::Advance(const Cutter& cutter, Time now) {
  for (const std::string& name : std::exchange(gone_, {})) host_.state_file->Save(name, {});
  const Time services_at = services_ ? services_->Advance(now) : kNever;
  std::set<std::string> due = agenda_.TakeDue(pools_.size() > kFewPools, now);
  due.insert(with_orders_.begin(), with_orders_.end());
  if (now >= scan_at_ && worker_news_.exchange(false)) {
    scan_at_ = now + kBetweenScans * std::ssize(pools_);
    for (const auto& [name, pool] : pools_) {
      if (pool->HasNewsFromWorkers()) due.insert(name);
    }
  }
  for (const std::string& name : due) {
    const auto found = pools_.find(name);
    if (found == pools_.end()) continue;
    agenda_.Plan(name, std::min(found->second->Advance(cutter, now), now + kLongestPoolSleep));
    Tally(*found->second);
  }
  return std::min({agenda_.next(), services_at, worker_news_ ? scan_at_ : kNever});
}

void Pools::Tally(const Pool& pool) {
  const auto note = [&pool](std::set<std::string>& set, bool holds) {
    holds ? void(set.insert(pool.name())) : void(set.erase(pool.name()));
  };
  note(with_orders_, pool.has_orders());
  note(not_observing_, !pool.observing());
  note(usable_, pool.registry().HasUsable());
  note(removed_, pool.source() == PoolSource::kRemoved);
  const size_t count =
      pool.registry().listings().members() * (1 + pool.registry().ports().ports().size());
  backends_in_all_ += count - std::exchange(backends_of_[pool.name()], count);
}

std::vector<std::string> Pools::Finished() const {
  std::vector<std::string> finished;
  for (const std::string& name : removed_) {
    const Pool& pool = *pools_.at(name);
    if (pool.connections() == 0 && !pool.has_orders()) finished.push_back(name);
  }
  return finished;
}

void Pools::Forget(const std::string& name) {
  Untally(name);
  pools_.erase(name);
}

// Clients and backends of the old pool must have nothing to do with the new one.
void Pools::MakeWayFor(const std::string& name) {
  const std::string former =
      NameOfFormerPool(name, [this](const std::string& each) { return pools_.contains(each); });
  Untally(name);
  auto entry = pools_.extract(name);
  entry.key() = former;
  Pool& pool = *pools_.insert(std::move(entry)).position->second;
  pool.Rename(former);
  agenda_.Plan(former, kLongAgo);
  Tally(pool);
}

void Pools::Untally(const std::string& name) {
  for (auto* set : {&with_orders_, &not_observing_, &usable_, &removed_}) set->erase(name);
  backends_in_all_ -= backends_of_.extract(name).mapped();
  agenda_.Drop(name);
}

void Pools::OnWorkerNews() {
  worker_news_ = true;
  host_.notify();
}

void Pools::OnLocalAddresses(Time now) {
  for (const auto& [name, pool] : pools_) pool->OnLocalAddresses(now);
  ReviewServices();
  MakeAllDue();
}

void Pools::StopObservers() {
  for (const auto& [name, pool] : pools_) pool->StopObservers();
  if (services_) services_->Stop();
  MakeAllDue();
}

void Pools::MakeAllDue() {
  for (const auto& [name, pool] : pools_) agenda_.Plan(name, kLongAgo);
}

void Pools::ReviewServices() {
  if (!services_) return;
  services_->Review();
  host_.notify();
}

void Pools::AddWarnings(Warnings& warnings) const {
  router_.AddWarnings(warnings);
  // With several pools, the status of each says this.
  if (pools_.size() == 1 && backends_in_all_ > 0 && !pools_.begin()->second->reachable()) {
    warnings.Add(WarningKind::kNameNotRouted,
                 "every client is reset, since --unmatched=refuse is set and no pool has "
                 "--server-names");
  }
  if (services_) services_->AddWarnings(warnings);
}

const char* Pools::why_not_ready() const {
  if (services_ && !services_->complete()) return "the Services have not been listed yet";
  // It is ready with no tenant well, or the first to recover would wait for the pod's next probe.
  const bool others_ready = services_ || !usable_.empty();
  // The default pool holds the cluster's apiservers, and no other pool can make up for them.
  const Pool& main = *pools_.at(kDefaultPool);
  const bool decides = main.registry().listings().members() > 0 || main.options().discover;
  const bool ready = decides ? usable_.contains(kDefaultPool) : others_ready;
  return ready ? nullptr : "no backend is usable";
}

absl::StatusOr<Pool*> Pools::Find(const std::string& name) const {
  const auto found = pools_.find(name);
  if (found != pools_.end()) return found->second.get();
  return absl::NotFoundError("there is no pool " + Quoted(name) + "; see 'apilbctl pools'");
}

}  // namespace apilb
