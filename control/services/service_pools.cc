#include "control/services/service_pools.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "control/base/result.h"
#include "control/base/text.h"
#include "control/config/pool_settings.h"

namespace apilb {
namespace {

// How long one Advance may update pools, so that a thousand new Services do not hold up the
// control thread's other work.
constexpr Duration kLongestBatch = std::chrono::milliseconds(10);
constexpr Duration kServiceRetry = std::chrono::seconds(5);
constexpr size_t kMaxProblemBytes = 1000;

std::string ServiceOfPool(std::string pool) {
  std::ranges::replace(pool, '.', '/');
  return pool;
}

}  // namespace

ServicePools::ServicePools(const Options& options, Pools& pools)
    : options_(options), pools_(pools), host_(pools.host()), rules_(options) {
  // Another source's pool may have taken or freed server names, or room for backends.
  pools.set_on_change([this](PoolSource source) {
    if (source != PoolSource::kService) Review();
  });
}

absl::Status ServicePools::Restore(PoolSnapshots& previous, Time now) {
  for (auto& item : TakeSnapshotsOf(PoolSource::kService, previous)) {
    PoolSnapshot& snapshot = item.second;
    APILB_ASSIGN_OR_RETURN(PoolOptions saved, PoolFromSettings(snapshot.name, snapshot.settings));
    APILB_RETURN_IF_ERROR(CheckOrderedPool(saved));
    std::erase_if(saved.server_names, [&](const std::string& name) {
      return !rules_.CheckName(snapshot.name, name).ok() ||
             !pools_.router().RivalFor(name, snapshot.name).empty();
    });
    std::erase_if(snapshot.registry.saved.endpoints, [this](const auto& endpoint) {
      const std::optional<Address> address = endpoint.first.address();
      return !address || !rules_.CheckEndpoint(*address).ok() ||
             host_.locality.is_listener(*address);
    });
    const PoolOptions pool =
        PoolOfService(options_, snapshot.name, saved.server_names, saved.allow);
    snapshot.settings = ChangedPoolSettings(pool);
    APILB_RETURN_IF_ERROR(pools_.Restore(pool, snapshot, CredentialWatch::FirstRead::kNow, now));
    complete_ = true;
  }
  return absl::OkStatus();
}

bool ServicePools::StartWatch(Time now) {
  if (now < start_at_) return false;
  auto started = ServiceWatch::Start(options_, host_.log, host_.notify);
  start_failure_ = std::string(started.status().message());
  if (!started.ok()) {
    start_at_ = now + kServiceRetry;
    return false;
  }
  watch_ = *std::move(started);
  events_ = std::make_unique<ServiceEvents>(watch_->client());
  return true;
}

void ServicePools::Stop() {
  events_.reset();
  watch_.reset();
  listed_ = false;
  services_.clear();
  claimants_.clear();
  due_.clear();
  cramped_.clear();
  problems_.clear();
}

Time ServicePools::Advance(Time now) {
  if (!watch_ && !StartWatch(now)) return start_at_;
  const std::optional<ServiceWatch::Changes> changes = watch_->TakeChanges();
  if (!changes) return watch_->next_look(now);
  Take(*changes);
  if (!std::exchange(listed_, true)) {
    host_.log.Info("services_listed", {{"services", services_.size()}});
    for (const auto& [name, pool] : pools_.all()) {
      if (pool->source() == PoolSource::kService && !services_.contains(name))
        due_.emplace("", name);
    }
  }
  if (now >= retry_at_ && !cramped_.empty()) {
    retry_at_ = now + kServiceRetry;
    due_.merge(std::exchange(cramped_, {}));
  }
  for (const Time end = Clock::now() + kLongestBatch; !due_.empty() && Clock::now() < end;) {
    Update(due_.extract(due_.begin()).value().second, now);
  }
  pools_.router().Publish();
  // No Event is written yet, since updating the remaining Services may solve a problem.
  if (!due_.empty()) return now;
  complete_ = true;
  return std::min(events_->Advance(now), cramped_.empty() ? kNever : retry_at_);
}

void ServicePools::Review() {
  for (const auto& [pool, service] : services_) due_.emplace(service.created, pool);
  host_.notify();
}

void ServicePools::Take(const ServiceWatch::Changes& changes) {
  std::set<std::string> names;  // The server names whose claimants may have changed.
  for (const auto& [pool, service] : changes.services) {
    // The periodic list brings every Service again.
    if (services_.contains(pool) && service == services_.at(pool)) continue;
    if (const auto before = services_.extract(pool)) {
      for (const std::string& name : before.mapped().server_names) {
        claimants_.at(name).erase({before.mapped().created, pool});
        if (claimants_.at(name).empty()) claimants_.erase(name);
        names.insert(name);
      }
    }
    due_.emplace(service ? service->created : "", pool);
    if (!service) continue;
    for (const std::string& name : service->server_names) {
      claimants_[name].emplace(service->created, pool);
      names.insert(name);
    }
    services_.emplace(pool, *service);
  }
  for (const std::string& name : names) MarkClaimants(name);
  if (changes.at_home) {
    const std::set<Address> before =
        std::exchange(replicas_, watch_->Replicas(host_.locality.is_listener));
    if (replicas_ != before) Review();
  }
  for (const std::string& pool : changes.sliced) {
    if (services_.contains(pool)) due_.emplace(services_.at(pool).created, pool);
  }
}

void ServicePools::MarkClaimants(const std::string& server_name) {
  const auto found = claimants_.find(server_name);
  if (found != claimants_.end()) due_.insert(found->second.begin(), found->second.end());
}

Pool* ServicePools::FindOwn(const std::string& name) const {
  return pools_.SourceOf(name) == PoolSource::kService ? pools_.all().at(name).get() : nullptr;
}

void ServicePools::Update(const std::string& name, Time now) {
  const auto held = [this, &name] {
    const Pool* pool = FindOwn(name);
    return pool != nullptr ? pool->options().server_names : std::vector<std::string>();
  };
  const std::vector<std::string> before = held();
  if (const auto found = services_.find(name); found != services_.end()) {
    ServiceProblems problems = found->second.problems;
    if (const absl::Status status = Serve(found->second, problems, now); !status.ok()) {
      problems.insert(problems.begin(), absl::StrCat("it has no pool: ", status.message()));
      cramped_.emplace(found->second.created, name);
    }
    Tell(found->second, problems, now);
  } else {
    if (Pool* pool = FindOwn(name)) pools_.Retire(*pool, now);
    events_->Forget(name);
    problems_.erase(name);
  }
  // Other Services may be waiting for a server name that this one has given up.
  const std::vector<std::string> after = held();
  for (const std::string& server_name : before) {
    if (std::ranges::count(after, server_name) == 0) MarkClaimants(server_name);
  }
}

size_t ServicePools::RoomForEndpoints(const std::string& name) const {
  const Pool* pool = FindOwn(name);
  const size_t own = pool != nullptr ? pool->registry().saved().endpoints.size() : 0;
  const size_t unused = kMaxBackendsInAll - std::min(pools_.backends(), kMaxBackendsInAll);
  return std::min(kMaxBackends, own + unused);
}

absl::Status ServicePools::Serve(const Service& service, ServiceProblems& problems, Time now) {
  const PoolOptions options =
      PoolOfService(options_, service.pool, NamesToGive(service, problems), service.allow);
  const size_t room = RoomForEndpoints(service.pool);
  const auto is_own = [this](const Address& address) {
    return replicas_.contains(address) || host_.locality.is_listener(address);
  };
  const ConfiguredBackends endpoints =
      BackendsOfService(service, watch_->SlicesOf(service.pool), rules_, is_own, room, problems);
  if (endpoints.size() == room && room < kMaxBackends)
    cramped_.emplace(service.created, service.pool);

  const PoolSource holder = pools_.SourceOf(service.pool);
  if (holder != PoolSource::kService && holder != PoolSource::kRemoved) {
    return absl::AlreadyExistsError("apilb has one of its own named " + Quoted(service.pool));
  }
  APILB_RETURN_IF_ERROR(CheckPoolName(service.pool));
  APILB_RETURN_IF_ERROR(CheckSavable(ChangedPoolSettings(options)));
  if (holder == PoolSource::kRemoved) APILB_RETURN_IF_ERROR(pools_.CheckRoomForPool());
  APILB_ASSIGN_OR_RETURN(Pool * pool, pools_.Reserve(service.pool, now));
  pools_.SetEndpoints(*pool, endpoints, now);
  pools_.Define(*pool, options, PoolSource::kService, now);
  return absl::OkStatus();
}

std::vector<std::string> ServicePools::NamesToGive(const Service& service,
                                                   ServiceProblems& problems) const {
  std::vector<std::string> names;
  for (const std::string& name : service.server_names) {
    const std::string rival = pools_.router().RivalFor(name, service.pool);
    if (!rival.empty()) {
      const bool is_service = pools_.all().at(rival)->source() == PoolSource::kService;
      problems.push_back(absl::StrCat(
          "the name ", Quoted(name), " is taken by ",
          is_service ? "the Service " + ServiceOfPool(rival) : "the pool " + Quoted(rival)));
      continue;
    }
    names.push_back(name);
    for (const auto& [created, other] : claimants_.at(name)) {
      if (other == service.pool) continue;
      problems.push_back(absl::StrCat("it keeps the name ", Quoted(name), ", which the Service ",
                                      ServiceOfPool(other), " claims too"));
      break;
    }
  }
  return names;
}

void ServicePools::Tell(const Service& service, const ServiceProblems& problems, Time now) {
  std::string text = absl::StrJoin(problems, ". Also, ");
  if (text.size() > kMaxProblemBytes) text.replace(kMaxProblemBytes, text.npos, "...");
  const auto before = problems_.extract(service.pool);
  if (text != (before ? before.mapped() : "")) {
    Log log(host_.log, service.pool);
    text.empty() ? log.Info("service_mended") : log.Warning("service_faulty", {{"reason", text}});
  }
  if (!text.empty()) problems_.emplace(service.pool, text);
  events_->Set(service.pool, service.uid, std::move(text), now);
}

std::vector<CredentialExpiry> ServicePools::expiries() const {
  return watch_ ? watch_->expiries() : std::vector<CredentialExpiry>();
}

void ServicePools::AddWarnings(Warnings& warnings) const {
  if (const std::string failure = watch_ ? watch_->failure() : start_failure_; !failure.empty()) {
    warnings.Add(WarningKind::kServicesFailing, failure);
  }
  for (const auto& [pool, problem] : problems_) {
    const std::string untold = events_->FailureOf(pool);
    warnings.Add(WarningKind::kServiceFaulty,
                 absl::StrCat("the Service ", ServiceOfPool(pool), ": ", problem,
                              untold.empty() ? "" : ". Its Event was not written: ", untold));
    warnings.all.back().pool = pool;
  }
}

}  // namespace apilb
