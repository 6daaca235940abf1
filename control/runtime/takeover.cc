#include "control/runtime/takeover.h"

#include <algorithm>
#include <unordered_map>

#include "control/base/text.h"
#include "control/runtime/report.h"
#include "control/runtime/start.h"

namespace apilb {

Handover DescribeParts(Parts& parts, std::vector<ConnectionRecord> connections) {
  Handover handover{.totals = TotalsOf(parts), .listeners = parts.listeners.records()};
  if (parts.state_file) handover.state_file = parts.state_file->record();
  std::unordered_map<const void*, uint32_t> index_of;
  for (const Frontend& frontend : parts.frontends) {
    index_of[&frontend] = handover.frontends.size();
    handover.frontends.push_back({frontend.name(), frontend.totals()});
  }
  uint32_t index = 0;
  for (const auto& [name, pool] : parts.pools) {
    handover.pools.push_back(pool->Snapshot());
    for (const auto& [address, tracked] : pool->registry().backends()) {
      index_of[&tracked.backend()] = index++;
    }
  }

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

absl::Status CheckTakeover(Parts& parts, const Handover& handover) {
  const auto was_usable = [](const BackendSnapshot& backend) {
    return IsUsable(backend.listing.intent, backend.health.state);
  };
  for (const PoolSnapshot& old : handover.pools) {
    const auto pool = parts.pools.find(old.name);
    if (pool == parts.pools.end()) {
      return absl::FailedPreconditionError("this binary cannot take over the pool " +
                                           Quoted(old.name) + "; remove that first");
    }
    if (std::ranges::any_of(old.registry.backends, was_usable) && !pool->second->AwaitUsable()) {
      return absl::FailedPreconditionError(
          "the new config would leave no usable backend; check that the file is whole and that its "
          "names resolve, or first take the backends out with 'apilbctl remove --force'");
    }
  }
  return absl::OkStatus();
}

std::vector<ConnectionRecord> TakeConnections(Parts& parts, Handover& handover) {
  std::vector<Backend*> backends;
  for (const PoolSnapshot& pool : handover.pools) {
    const Registry& registry = parts.pools.at(pool.name)->registry();
    for (const BackendSnapshot& backend : pool.registry.backends) {
      backends.push_back(&registry.backends().at(backend.address).backend());
    }
  }
  std::vector<ConnectionRecord> records;
  records.reserve(handover.connections.size());
  for (HandedConnection& handed : handover.connections) {
    ConnectionRecord& record = records.emplace_back(std::move(handed.record));
    const FrontendSnapshot& frontend = handover.frontends[handed.frontend];
    record.frontend = &FrontendNamed(parts, frontend.name, frontend.totals);
    record.backend = handed.backend ? backends[*handed.backend] : nullptr;
    for (size_t i = 0; i < record.attempts.size(); ++i) {
      record.attempts[i].backend = backends[handed.attempt_backends[i]];
    }
  }
  return records;
}

}  // namespace apilb
