#include "control/handover/handover.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "control/handover/version2.h"

namespace apilb {
namespace {

// A handover begins with this text, and then one byte for its version.
constexpr std::string_view kHandoverMagic = "apilb handover\n";

bool IsSound(const BackendSnapshot& backend) {
  bool sound = backend.health.state != HealthState::kUnresolved;
  ForEachAttribute(
      [&sound](const AttributeRule& rule, int64_t value) { sound &= rule.Allows(value); },
      backend.listing.attributes);
  const ClosingPlan& plan = backend.closing;
  for (const std::optional<CloseSchedule>& each : {plan.drain, plan.move_off, plan.rebalance}) {
    sound &= !each || (each->start <= each->end && each->keep <= each->initial);
  }
  return sound;
}

bool IsSound(const HandedConnection& connection, const Handover& handover, size_t backends) {
  const ConnectionRecord& record = connection.record;
  const auto exists = [&](uint32_t backend) { return backend < backends; };
  if (connection.awaits_pool.value_or(false) && (connection.backend || !record.attempts.empty()))
    return false;
  if (connection.frontend >= handover.frontends.size() ||
      connection.pool >= handover.pools.size() ||
      connection.attempt_backends.size() != record.attempts.size()) {
    return false;
  }
  if (connection.backend) return exists(*connection.backend) && record.attempts.empty();
  return record.backend_socket == -1 && std::ranges::all_of(connection.attempt_backends, exists) &&
         std::ranges::all_of(record.attempts, [&](const AttemptRecord& attempt) {
           return attempt.sent <= record.to_backend.unsent.size();
         });
}

const char* FindInconsistency(const Handover& handover) {
  std::set<std::string> pools;
  size_t backends = 0;
  for (const PoolSnapshot& pool : handover.pools) {
    if (!pools.insert(pool.name).second) return "a pool appears twice";
    for (const auto* list : {&pool.registry.backends, &pool.registry.extra_ports}) {
      std::set<Address> addresses;
      for (const BackendSnapshot& backend : *list) {
        if (!IsSound(backend) || !addresses.insert(backend.address).second)
          return "a backend is unsound";
      }
      backends += addresses.size();
    }
  }
  for (const FrontendSnapshot& frontend : handover.frontends) {
    if (frontend.pool != kDefaultPool && !pools.contains(frontend.pool)) return "a pool is missing";
  }
  for (const HandedConnection& connection : handover.connections) {
    if (!IsSound(connection, handover, backends)) return "a connection is unsound";
  }
  for (const HandedProbeSocket& probe : handover.probe_sockets) {
    if (probe.pool >= handover.pools.size()) return "a pool is missing";
  }
  std::vector<int> sockets = SocketsOf(handover);
  std::ranges::sort(sockets);
  if (!sockets.empty() && sockets.front() < 0) return "a socket is missing";
  return std::ranges::adjacent_find(sockets) != sockets.end() ? "a socket appears twice" : nullptr;
}

}  // namespace

std::string EncodeHandover(const Handover& handover) {
  return std::string(kHandoverMagic) + static_cast<char>(kHandoverVersion) +
         EncodeVersion2(handover);
}

absl::StatusOr<Handover> DecodeHandover(std::string_view bytes) {
  if (!bytes.starts_with(kHandoverMagic) || bytes == kHandoverMagic) {
    return absl::InvalidArgumentError("this is not a handover");
  }
  const uint32_t version = static_cast<uint8_t>(bytes[kHandoverMagic.size()]);
  if (version != kHandoverVersion) {
    const char* remedy = version < kHandoverVersion
                             ? "reload into apilb 0.2.0 first, or restart apilb"
                             : "restart apilb instead";
    return absl::UnimplementedError(absl::StrCat("the handover has version ", version,
                                                 ", and this binary reads only version ",
                                                 kHandoverVersion, "; ", remedy));
  }
  bytes.remove_prefix(kHandoverMagic.size() + 1);
  absl::StatusOr<Handover> handover = DecodeVersion2(bytes);
  std::string fault(handover.status().message());
  if (const char* found = handover.ok() ? FindInconsistency(*handover) : nullptr) fault = found;
  if (fault.empty()) return handover;
  return absl::InvalidArgumentError("the handover is damaged: " + fault);
}

std::vector<int> SocketsOf(const Handover& handover) {
  std::vector<int> sockets = handover.replies;
  sockets.insert(sockets.end(), handover.queued.begin(), handover.queued.end());
  for (const ListenerRecord& listener : handover.listeners) {
    sockets.push_back(listener.socket);
    if (listener.steering_link) sockets.push_back(*listener.steering_link);
  }
  for (const HandedConnection& connection : handover.connections) {
    sockets.push_back(connection.record.client_socket);
    if (connection.backend) sockets.push_back(connection.record.backend_socket);
    for (const AttemptRecord& attempt : connection.record.attempts)
      sockets.push_back(attempt.socket);
  }
  for (const HandedProbeSocket& probe : handover.probe_sockets) sockets.push_back(probe.socket);
  return sockets;
}

}  // namespace apilb
