#include "dataplane/worker/acceptor.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <utility>

#include "dataplane/base/invariant.h"

namespace apilb {
namespace {

// Out of descriptors, accept fails at once even with nobody waiting, so a prompt retry would spin.
constexpr Duration kAcceptRetry = std::chrono::milliseconds(20);

// A tie goes to this worker, which saves a wake-up.
int LeastLoaded(Context& context) {
  int least = context.worker;
  for (int worker = 0; worker < context.options.workers; ++worker) {
    if (context.crew.seat(worker).load < context.crew.seat(least).load) least = worker;
  }
  return least;
}

// The worker with the most of the frontend's silent clients, if any has one.
std::optional<int> MostSilent(Context& context, Frontend& frontend) {
  int most = context.worker;
  for (int worker = 0; worker < context.options.workers; ++worker) {
    if (frontend.silent(worker) > frontend.silent(most)) most = worker;
  }
  return frontend.silent(most) > 0 ? std::optional(most) : std::nullopt;
}

}  // namespace

void TurnAway(Context& context, Arrival& arrival, CloseReason reason) {
  arrival.frontend->CountClose(reason, arrival.client.address());
  arrival.client = {};  // The address is uncounted before it can see the reset and try again.
  context.kernel.Close(arrival.socket, Ending::kReset);
}

void Acceptor::Listen(const std::vector<Listener>& listeners) {
  APILB_INVARIANT(!accepting());
  stopping_ = false;
  accepts_.clear();
  frontends_.clear();
  for (const Listener& listener : listeners) {
    accepts_.push_back({.listener = listener});
    if (std::ranges::count(frontends_, listener.frontend) == 0) {
      frontends_.push_back(listener.frontend);
    }
  }
  const auto count = static_cast<uint8_t>(frontends_.size());
  for (uint8_t index = 0; index < count; ++index) frontends_[index]->set_position({index, count});
}

void Acceptor::Stop(Context& context) {
  if (stopping_) return;
  stopping_ = true;
  for (const Accept& accept : accepts_) {
    if (accept.submitted) context.kernel.Cancel(accept.listener.socket);
  }
}

bool Acceptor::accepting() const {
  return std::ranges::any_of(accepts_,
                             [&](const Accept& accept) { return accept.submitted || !stopping_; });
}

std::optional<Arrival> Acceptor::Handle(Context& context, const Completion& done) {
  Accept& accept = accepts_[done.owner];
  Frontend& frontend = *accept.listener.frontend;
  if (done.last) {
    accept.submitted = false;
    accept.retry_at = context.now + kAcceptRetry;
    context.kernel.Close(done.socket, Ending::kKeepOpen);
  }
  if (done.result < 0) {
    if (!done.last) frontend.CountClose(CloseReason::kNoDescriptors);
    return std::nullopt;
  }
  Arrival arrival{done.result, &frontend};
  std::optional<CloseReason> refusal = arrival.client.Greet(context, frontend, arrival.socket);
  // The pool's allow-list is checked now where the pool is already known. Otherwise a client that
  // the pool is going to refuse could first displace a silent connection.
  if (!refusal && frontend.routing().routes == nullptr && !arrival.client.awaits_header() &&
      !arrival.client.MayEnter(context, frontend.pool(), arrival.socket)) {
    refusal = CloseReason::kNotAllowed;
  }
  const uint32_t room = Room(context, frontend);
  const std::optional<int> displacer = room == 0 ? MostSilent(context, frontend) : std::nullopt;
  if (!refusal && room == 0 && !displacer) refusal = CloseReason::kMaxConnections;
  if (refusal) {
    TurnAway(context, arrival, *refusal);
    return std::nullopt;
  }
  if (context.options.on_accept) context.options.on_accept(arrival.socket);
  if (!displacer) arrival.place = TakeLease(frontend);
  frontend.set_room(std::max(room, 1U) - 1);
  return Deal(context, displacer ? *displacer : LeastLoaded(context), std::move(arrival));
}

// How many more clients the frontend may take: all the free places, except the unused parts of the
// other frontends' reserves.
uint32_t Acceptor::Room(Context& context, const Frontend& frontend) const {
  const uint32_t limit = context.crew.max_connections();
  const uint32_t reserve = ReserveOfFrontend(limit, frontends_.size());
  const auto left_of_reserve = [reserve](const Frontend& each) {
    return reserve - std::min(reserve, each.connections());
  };
  uint32_t free = limit;
  for (int worker = 0; worker < context.options.workers; ++worker) {
    free -= std::min(free, context.crew.seat(worker).load.load(std::memory_order_relaxed));
  }
  uint32_t unclaimed = free;
  for (const Frontend* other : frontends_) {
    if (other != &frontend) unclaimed -= std::min(unclaimed, left_of_reserve(*other));
  }
  return std::max(unclaimed, std::min(free, left_of_reserve(frontend)));
}

std::optional<Arrival> Acceptor::Deal(Context& context, int worker, Arrival&& arrival) {
  const bool displaces = !arrival.place;
  const auto assign_to = [&](int taker) {
    if (displaces) {
      arrival.claim.reset(&arrival.frontend->silent(taker));
      --*arrival.claim;
    } else {
      ++context.crew.seat(taker).load;
    }
  };
  if (worker != context.worker) {
    assign_to(worker);
    if (context.crew.seat(worker).arrivals.Push(std::move(arrival))) {
      to_wake_ |= uint64_t{1} << worker;
      return std::nullopt;
    }
    if (!displaces) --context.crew.seat(worker).load;
  }
  assign_to(context.worker);
  return std::move(arrival);  // NOLINT(bugprone-use-after-move): a Push that fails moves nothing.
}

Time Acceptor::Advance(Context& context) {
  for (; to_wake_ != 0; to_wake_ &= to_wake_ - 1) {
    context.crew.seat(std::countr_zero(to_wake_)).kernel->Wake();
  }
  Time deadline = kNever;
  for (uint32_t index = 0; index < accepts_.size() && !stopping_; ++index) {
    Accept& accept = accepts_[index];
    if (accept.submitted) continue;
    if (context.now < accept.retry_at) {
      deadline = std::min(deadline, accept.retry_at);
      continue;
    }
    accept.submitted = true;
    context.kernel.Submit(Request::kAccept, accept.listener.socket, index);
  }
  return deadline;
}

}  // namespace apilb
