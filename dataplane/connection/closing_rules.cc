#include "dataplane/connection/closing_rules.h"

#include <algorithm>

namespace apilb {
namespace {

// Up to this much fits any peer's receive window, so it is delivered even after a close.
constexpr uint64_t kAlwaysFits = 4096;
constexpr Duration kSoonestLook = std::chrono::milliseconds(2);
constexpr Duration kLatestLook = std::chrono::seconds(1);

// Whether bytes for the peer are still in a flow, or unacknowledged in the kernel.
bool IsOwedBytes(Context& context, const Peer& peer) {
  return !peer.failed() &&
         (peer.awaiting_room() || context.kernel.Unacknowledged(peer.socket()) > 0);
}

}  // namespace

Next ClosingRules::Apply() {
  const auto& [client, backend, to_backend, to_client] = parts_;
  // However long the connection was quiet, the client's time to finish starts with the FIN.
  if (to_client.spent() && !to_client.finished()) active_at_ = context_.now;
  if (client.failed()) {
    const Time give_up_at = active_at_ + kLinger;
    if (backend.failed() || context_.now >= give_up_at) return {.close = CloseReason::kClientReset};
    if (!to_backend.spent()) return {.deadline = give_up_at};
    return CloseOnceDelivered(backend, 0, CloseReason::kClientReset);
  }
  if (!to_client.spent()) return {};
  if (backend.failed()) return CloseOnceDelivered(client, 0, CloseReason::kBackendReset);
  return to_backend.spent() ? AfterBothFins() : AfterBackendFin();
}

// The sockets stay open until the peers have their bytes, because the kernel gives up on a closed
// socket whose peer is slow to read.
Next ClosingRules::AfterBothFins() const {
  const auto once_delivered = [this](const Flow& flow, const Peer& reader) -> Next {
    if (flow.delivered() <= kAlwaysFits) return {.close = CloseReason::kFinished};
    return CloseOnceDelivered(reader, flow.finished() ? 1 : 0, CloseReason::kFinished);
  };
  const Next next = once_delivered(parts_.to_client, parts_.client);
  return next.close ? once_delivered(parts_.to_backend, parts_.backend) : next;
}

// The backend has finished, but the client may still be sending. It gets kLinger after its last
// activity.
Next ClosingRules::AfterBackendFin() {
  const Time now = context_.now;
  if (now > active_at_ &&
      (IsOwedBytes(context_, parts_.backend) || IsOwedBytes(context_, parts_.client)))
    active_at_ = now;
  if (now >= active_at_ + kLinger) return {.close = CloseReason::kHalfClosed};
  return {.deadline = std::min(active_at_ + kLinger, now + kLatestLook)};
}

// No event tells when a peer has acknowledged everything, so this polls at growing intervals. The
// kernel counts an unacknowledged FIN as a byte, and `fins` is how many of those to ignore.
Next ClosingRules::CloseOnceDelivered(const Peer& reader, size_t fins, CloseReason reason) const {
  if (context_.kernel.Unacknowledged(reader.socket()) <= fins) return {.close = reason};
  const Duration waited = context_.now - active_at_;
  return {.deadline = context_.now + std::clamp(waited / 2, kSoonestLook, kLatestLook)};
}

Next ClosingRules::ApplyIdleTimeout(Context& context, const Peer& client, Time& active_at,
                                    Next next) {
  const Duration idle_timeout = context.options.idle_timeout;
  if (idle_timeout == Duration::zero()) return next;
  if (context.now >= active_at + idle_timeout) {
    if (!IsOwedBytes(context, client)) return {.close = CloseReason::kIdleTimeout};
    active_at = context.now;
  }
  next.deadline = std::min(next.deadline, active_at + idle_timeout);
  return next;
}

Next ClosingRules::ApplyDeliveryTimeout() const {
  const Delivery to_client = context_.kernel.CheckDelivery(parts_.client.socket());
  if (to_client.unanswered >= kVanishedAfter) return {.close = CloseReason::kClientReset};
  const Delivery to_backend = context_.kernel.CheckDelivery(parts_.backend.socket());
  if (to_backend.unanswered >= kVanishedAfter && !SparesFromEviction()) {
    return {.close = CloseReason::kBackendReset};
  }
  return {.deadline =
              to_client.pending || to_backend.pending ? context_.now + kVanishedAfter : kNever};
}

bool ClosingRules::SparesFromEviction() const {
  return !parts_.client.failed() && (IsOwedBytes(context_, parts_.client) ||
                                     context_.kernel.UnreadAge(parts_.backend.socket()));
}

}  // namespace apilb
