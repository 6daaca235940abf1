#include "dataplane/connection/client.h"

#include <utility>

#include "dataplane/connection/context.h"
#include "dataplane/wire/proxy_header.h"

namespace apilb {

Client::Client(Context& context, const ConnectionRecord& record)
    : address_(record.client.value_or(Address())),
      origin_(record.origin.value_or(ClientOrigin::kSocket)) {
  if (record.holds_last_place.value_or(false) &&
      Learn(context, record.client_socket) != Address()) {
    TakeLastPlace(context, UINT32_MAX);
  }
  if (record.pool == nullptr || context.crew.clients() == nullptr) return;
  Learn(context, record.client_socket);
  if (origin_ != ClientOrigin::kProxyItself) Count(context, UINT32_MAX);
}

std::optional<CloseReason> Client::Greet(Context& context, Frontend& frontend, int socket) {
  const FrontendRules& rules = frontend.rules();
  if (!rules.proxies.empty() && AnyContains(rules.proxies, Learn(context, socket))) {
    origin_ = ClientOrigin::kAwaitsHeader;
    return std::nullopt;
  }
  return Screen(context, frontend, socket);
}

std::optional<CloseReason> Client::OnHeader(Context& context, Frontend& frontend, int socket,
                                            const ProxyHeader& header) {
  origin_ = header.local ? ClientOrigin::kProxyItself : ClientOrigin::kHeader;
  if (header.source != Address()) address_ = header.source;
  return Screen(context, frontend, socket);
}

std::optional<CloseReason> Client::ScreenAgain(Context& context, Frontend& frontend, int socket) {
  if (origin_ == ClientOrigin::kHeader || origin_ == ClientOrigin::kProxyItself) {
    return Screen(context, frontend, socket);
  }
  origin_ = ClientOrigin::kSocket;
  return Greet(context, frontend, socket);
}

// A proxy could name any address, so nothing is gained by refusing its own checks.
std::optional<CloseReason> Client::Screen(Context& context, Frontend& frontend, int socket) {
  const NetworkLists& allow = frontend.rules().allow;
  if (allow.empty() && context.crew.clients() == nullptr) return std::nullopt;
  if (origin_ == ClientOrigin::kProxyItself) return std::nullopt;
  if (Learn(context, socket) == Address()) return CloseReason::kClientReset;
  if (!allow.empty() && !AnyContains(allow, address_)) return CloseReason::kNotAllowed;
  if (context.crew.clients() == nullptr) return std::nullopt;
  if (Count(context, context.options.max_connections_per_client)) return std::nullopt;
  return CloseReason::kClientLimit;
}

bool Client::Count(Context& context, uint32_t limit) {
  const ClientCounts::Outcome outcome = context.crew.clients()->Add(address_, limit);
  counted_ = outcome == ClientCounts::Outcome::kCounted;
  return outcome != ClientCounts::Outcome::kOverLimit;
}

bool Client::MayEnter(Context& context, SharedPool& pool, int socket) {
  if (!pool.has_allow_list() || origin_ == ClientOrigin::kProxyItself) return true;
  if (Learn(context, socket) == Address()) return false;
  const SharedPool::View set(pool, context.worker);
  return set->allow == nullptr || set->allow->Contains(address_);
}

bool Client::MayTakePlace(Context& context, Occupancy occupancy, int socket) {
  if (!OnlyLastPlacesAreFree(occupancy) || origin_ == ClientOrigin::kProxyItself) return true;
  return Learn(context, socket) == Address() || TakeLastPlace(context, occupancy.free);
}

bool Client::TakeLastPlace(Context& context, uint32_t limit) {
  ClientCounts& holders = context.crew.last_place_holders();
  // One connection may get a last place of both its pool and its frontend. It counts once.
  if (holds_last_place_) holders.Remove(address_);
  const ClientCounts::Outcome outcome = holders.Add(address_, limit);
  holds_last_place_ = outcome == ClientCounts::Outcome::kCounted;
  return outcome != ClientCounts::Outcome::kOverLimit;
}

void Client::Leave(Context& context) {
  if (std::exchange(holds_last_place_, false)) context.crew.last_place_holders().Remove(address_);
  if (std::exchange(counted_, false)) context.crew.clients()->Remove(address_);
}

const Address& Client::Learn(Context& context, int socket) {
  if (address_ == Address()) address_ = context.kernel.PeerAddress(socket).value_or(Address());
  return address_;
}

}  // namespace apilb
