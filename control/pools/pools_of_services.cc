// The part of Pools that ServicePools calls.
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/base/result.h"
#include "control/base/text.h"
#include "control/config/pool_settings.h"
#include "control/pools/pools.h"

namespace apilb {

absl::Status Pools::StartOfService(const PoolOptions& pool, PoolSnapshot snapshot, Time now) {
  snapshot.source = PoolSource::kService;
  snapshot.settings = ChangedPoolSettings(pool);
  return StartOne(pool, snapshot, CredentialWatch::FirstRead::kNow, now);
}

absl::Status Pools::SetOfService(const PoolOptions& wanted, const ConfiguredBackends& endpoints,
                                 Time now) {
  const std::string& name = wanted.name;
  const auto found = pools_.find(name);
  const PoolSource source = found != pools_.end() ? found->second->source() : PoolSource::kRemoved;
  if (source == PoolSource::kConfig || source == PoolSource::kApi) {
    return absl::AlreadyExistsError("apilb has one of its own named " + Quoted(name));
  }
  APILB_RETURN_IF_ERROR(CheckPoolName(name));
  Settings settings = ChangedPoolSettings(wanted);
  APILB_RETURN_IF_ERROR(CheckSavable(settings));
  if (source == PoolSource::kRemoved) {
    APILB_RETURN_IF_ERROR(CheckRoomForPool());
    if (found != pools_.end() && found->second->connections() > 0) MakeWayFor(name);
  }
  if (!pools_.contains(name)) {
    APILB_RETURN_IF_ERROR(StartOfService(wanted, {name, {.saved = {.endpoints = endpoints}}}, now));
  }
  Pool& pool = *pools_.at(name);
  pool.SetEndpoints(endpoints, now);
  if (pool.source() != PoolSource::kService || pool.settings() != settings) {
    pool.Redefine(wanted, PoolSource::kService, std::move(settings), now);
    router_.Claim(pool.published(), pool.options());
    if (source == PoolSource::kService) pool.log().Info("pool_changed");
  }
  if (source == PoolSource::kRemoved) pool.log().Info("pool_added");
  agenda_.Plan(name, kLongAgo);
  Tally(pool);
  return absl::OkStatus();
}

void Pools::RemoveOfService(const std::string& name, Time now) {
  const auto found = pools_.find(name);
  if (found == pools_.end() || found->second->source() != PoolSource::kService) return;
  Pool& pool = *found->second;
  router_.Claim(pool.published(), OptionsOfRemoved());
  router_.Publish();
  pool.Empty(now);
  pool.Redefine(OptionsOfRemoved(), PoolSource::kRemoved, {}, now);
  pool.log().Info("pool_removed", {{"connections", pool.connections()}});
  agenda_.Plan(name, kLongAgo);
  Tally(pool);
}

size_t Pools::RoomForEndpoints(const std::string& name) const {
  const auto found = pools_.find(name);
  const size_t own = found != pools_.end() ? found->second->registry().saved().endpoints.size() : 0;
  return own + kMaxBackendsInAll - std::min(backends_in_all_, kMaxBackendsInAll);
}

}  // namespace apilb
