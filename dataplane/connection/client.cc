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

Client& Client::operator=(Client&& other) noexcept {
  if (crew_ != nullptr) GiveBack();
  crew_ = std::exchange(other.crew_, nullptr);
  address_ = other.address_;
  origin_ = other.origin_;
  counted_ = std::exchange(other.counted_, false);
  holds_last_place_ = std::exchange(other.holds_last_place_, false);
  return *this;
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

// A proxy's own health checks always pass. Refusing them would gain nothing, since the proxy could
// name any address in its header.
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
  crew_ = &context.crew;
  const ClientCounts::Outcome outcome = crew_->clients()->Add(address_, limit);
  counted_ = outcome == ClientCounts::Outcome::kCounted;
  return outcome != ClientCounts::Outcome::kOverLimit;
}

bool Client::MayEnter(Context& context, SharedPool& pool, int socket) {
  if (!pool.has_allow_list() || origin_ == ClientOrigin::kProxyItself) return true;
  if (Learn(context, socket) == Address()) return false;
  const SharedPool::View set(pool, context.worker);
  return set->allow == nullptr || set->allow->Contains(address_);
}

bool Client::MayTakeLastPlace(Context& context, uint32_t free, int socket) {
  if (origin_ == ClientOrigin::kProxyItself) return true;
  return Learn(context, socket) == Address() || TakeLastPlace(context, free);
}

// One connection may get a last place of its frontend, its pool and its backend. It counts once,
// and it keeps the places that it has if it is refused another.
bool Client::TakeLastPlace(Context& context, uint32_t limit) {
  crew_ = &context.crew;
  ClientCounts& holders = crew_->last_place_holders();
  const ClientCounts::Outcome outcome = holders.Add(address_, limit + (holds_last_place_ ? 1 : 0));
  if (outcome == ClientCounts::Outcome::kCounted && std::exchange(holds_last_place_, true)) {
    holders.Remove(address_);
  }
  return outcome != ClientCounts::Outcome::kOverLimit;
}

void Client::GiveBack() {
  if (holds_last_place_) crew_->last_place_holders().Remove(address_);
  if (counted_) crew_->clients()->Remove(address_);
}

void Client::Describe(ConnectionRecord& record) const {
  if (origin_ != ClientOrigin::kSocket) {
    record.origin = origin_;
    record.client = address_;
  }
  if (holds_last_place_) record.holds_last_place = true;
}

const Address& Client::Learn(Context& context, int socket) {
  if (address_ == Address()) address_ = context.kernel.PeerAddress(socket).value_or(Address());
  return address_;
}

}  // namespace apilb
