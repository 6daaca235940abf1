// The half of Connection that lets a client in, and keeps its place until it has spoken.
#include <algorithm>
#include <utility>

#include "dataplane/connection/connection.h"
#include "dataplane/connection/routing.h"

namespace apilb {
namespace {

// How long a ClientHello is waited for while silent clients fill the frontend.
constexpr Duration kHelloInACrowd = std::chrono::seconds(1);
constexpr Duration kLongestWaitForPlace = std::chrono::seconds(1);  // Between two looks.

}  // namespace

void Connection::SetSilent(Context& context, bool silent) {
  if (pool_ != nullptr && std::exchange(silent_in_pool_, silent) != silent) {
    pool_->silent() += silent ? 1 : -1;
  }
  if (std::exchange(silent_, silent) == silent) return;
  const SilentClients::Entry entry{frontend_, accepted_at_, ticket_, context.slot};
  silent ? context.silent.Add(entry) : context.silent.Remove(entry);
}

bool Connection::ConfirmSilence(Context& context) {
  SetSilent(context, dial_->unspoken() && !context.kernel.UnreadAge(client_.socket()));
  if (silent_) who_.Learn(context, client_.socket());
  return silent_;
}

bool Connection::SecurePlace(Context& context) {
  if (!std::exchange(place_secured_, true) &&
      !who_.MayTakePlace(context, OccupancyOf(*frontend_, context.options.workers, silent_),
                         client_.socket())) {
    refusal_ = CloseReason::kMaxConnections;
  }
  return !refusal_;
}

std::optional<Connection::Next> Connection::AwaitProxyHeader(Context& context) {
  using Kind = ProxyReading::Kind;
  const ProxyReading reading = dial_->TakeProxyHeader();
  if (reading.kind == Kind::kInvalid) return Next{.close = CloseReason::kProxyInvalid};
  if (reading.kind == Kind::kTooLong) return Next{.close = CloseReason::kProxyTooLong};
  if (reading.kind == Kind::kWhole) {
    const auto refusal = who_.OnHeader(context, *frontend_, client_.socket(), reading.header);
    return refusal ? std::optional(Next{.close = refusal}) : std::nullopt;
  }
  // A check that only connects is no fault.
  if (dial_->client_ended()) {
    return Next{.close = dial_->has_client_bytes() ? CloseReason::kProxyInvalid
                                                   : CloseReason::kFinished};
  }
  const Time deadline = accepted_at_ + context.options.hello_timeout;
  if (context.now >= deadline) return Next{.close = CloseReason::kProxyTimeout};
  client_.Receive(context);
  return Next{.deadline = deadline};
}

std::optional<Connection::Next> Connection::EnterPool(Context& context) {
  if (who_.awaits_header()) {
    if (const std::optional<Next> next = AwaitProxyHeader(context)) return next;
  }
  const std::optional<std::string_view> bytes = dial_->first_bytes();
  if (by_name_ && !bytes) {
    // What it might yet send could be for any pool, so none gets it.
    const Time deadline = accepted_at_ + context.options.hello_timeout;
    const bool in_the_way = context.now >= accepted_at_ + kHelloInACrowd && IsCrowded(*frontend_);
    if (context.now >= deadline || in_the_way) return Next{.close = CloseReason::kHelloTimeout};
    client_.Receive(context);
    return Next{.deadline = std::min(deadline, context.now + kHelloInACrowd)};
  }
  if (by_name_ && bytes->empty()) return Next{.close = CloseReason::kFinished};
  if (!bytes && !TakePlaceForSilent(frontend_->backends(), context.ports.count())) {
    // It may be waiting for its backend to speak.
    client_.Receive(context);
    return Next{.deadline =
                    context.now + std::clamp<Duration>(context.now - accepted_at_, Dial::kRoomTick,
                                                       kLongestWaitForPlace)};
  }
  const Applicant applicant{context, who_, client_.socket()};
  const Admission admission =
      by_name_ ? AdmitByName(*frontend_, *bytes, applicant) : AdmitDirectly(*frontend_, applicant);
  if (const auto* refusal = std::get_if<CloseReason>(&admission)) {
    if (!bytes) --frontend_->backends().silent();
    return Next{.close = *refusal};
  }
  silent_in_pool_ = !bytes;
  pool_ = std::get<SharedPool*>(admission);
  if (by_name_) --frontend_->waiting();
  dial_->Begin(*pool_, context.now + context.options.connect_timeout);
  return std::nullopt;
}

int Connection::LeaveFrontend(Context& context) {
  SetSilent(context, false);
  who_.Leave(context);
  const int lane = frontend_->lane();
  if (by_name_ && pool_ == nullptr) --frontend_->waiting();
  frontend_->Release();
  return lane;
}

}  // namespace apilb
