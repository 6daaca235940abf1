#include "control/runtime/start.h"

#include <sys/resource.h>

#include <algorithm>

#include "control/base/result.h"
#include "control/listen/own_frontend.h"

namespace apilb {
namespace {

absl::Status StartDataPlane(Parts& parts, const Notify& wake) {
  const Options& options = parts.options;
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  const uint32_t max_connections =
      std::min(options.max_connections, DataPlane::ConnectionsThatFit(descriptors.rlim_cur));
  if (max_connections < options.max_connections) {
    parts.log.Warning(
        "max_connections_lowered",
        {{"max_connections", max_connections},
         {"descriptor_limit", descriptors.rlim_cur},
         {"reason", "--max-connections does not fit; raise LimitNOFILE or ulimit -n"}});
  }
  APILB_ASSIGN_OR_RETURN(parts.sources, SourceAddresses(options));
  APILB_ASSIGN_OR_RETURN(
      parts.data_plane,
      DataPlane::Start(options.engine, {.workers = parts.workers,
                                        .max_connections = max_connections,
                                        .connect_timeout = options.connect_timeout,
                                        .idle_timeout = options.idle_timeout,
                                        .fast_paths = options.fast_paths,
                                        .source_addresses = parts.sources,
                                        .log_connections = options.log_connections,
                                        .notify = wake}));
  if (!parts.data_plane->fallback_reason().empty()) {
    parts.log.Warning("engine_fallback", {{"engine", Name(parts.data_plane->engine())},
                                          {"reason", parts.data_plane->fallback_reason()}});
  }
  return absl::OkStatus();
}

// The flags and the state file describe this one pool.
absl::Status StartDefaultPool(Parts& parts, const Locality& locality, const Handover* previous,
                              const Notify& wake) {
  if (!parts.options.state_file.empty()) {
    APILB_ASSIGN_OR_RETURN(parts.state_file,
                           StateFile::Open(parts.options.state_file, parts.log, wake));
  }
  PoolSnapshot snapshot{.name = kDefaultPool};
  if (previous != nullptr) {
    const auto old = std::ranges::find(previous->pools, snapshot.name, &PoolSnapshot::name);
    if (old != previous->pools.end()) snapshot = *old;
    if (parts.state_file) parts.state_file->Inherit(previous->state_file, snapshot.registry.saved);
  } else if (parts.state_file) {
    snapshot.registry.saved = parts.state_file->Load();
  }
  APILB_ASSIGN_OR_RETURN(
      parts.pools[snapshot.name],
      Pool::Start(parts.options, {parts.workers, locality, parts.log, wake, parts.state_file.get()},
                  snapshot, Clock::now()));
  return absl::OkStatus();
}

}  // namespace

absl::Status OpenParts(Parts& parts, std::multimap<std::string, Descriptor> activated,
                       const Handover* previous, const Notify& wake) {
  const Handover nothing;
  const Handover& inherited = previous != nullptr ? *previous : nothing;
  APILB_RETURN_IF_ERROR(
      parts.listeners.Open(parts.options, std::move(activated), inherited.listeners));
  const Locality locality{
      .is_local =
          [&parts](const Address& address) { return parts.local_addresses.Contains(address); },
      .is_frontend =
          [&parts](const Address& address) {
            return parts.listeners.IsFrontend(address, parts.local_addresses);
          }};
  APILB_RETURN_IF_ERROR(RefuseOwnFrontend(parts.options, locality.is_frontend));
  APILB_RETURN_IF_ERROR(StartDataPlane(parts, wake));
  APILB_RETURN_IF_ERROR(StartDefaultPool(parts, locality, previous, wake));
  for (const ListenerRecord& listener : parts.listeners.records()) {
    if (listener.role != Listeners::Role::kFrontend) continue;
    const auto old = std::ranges::find(inherited.frontends, listener.name, &FrontendSnapshot::name);
    FrontendNamed(parts, listener.name,
                  old != inherited.frontends.end() ? old->totals : FrontendTotals());
  }
  return absl::OkStatus();
}

Frontend& FrontendNamed(Parts& parts, const std::string& name, const FrontendTotals& totals) {
  const auto found = std::ranges::find(parts.frontends, name, &Frontend::name);
  if (found != parts.frontends.end()) return *found;
  return parts.frontends.emplace_back(name, parts.pools.at(kDefaultPool)->published(),
                                      parts.workers, totals);
}

void ServeClients(Parts& parts, std::vector<ConnectionRecord> connections) {
  std::vector<Listener> listeners;
  for (const ListenerRecord& listener : parts.listeners.records()) {
    if (listener.role != Listeners::Role::kFrontend) continue;
    listeners.push_back({listener.socket, &FrontendNamed(parts, listener.name)});
  }
  parts.data_plane->Serve(std::move(listeners), std::move(connections));
}

}  // namespace apilb
