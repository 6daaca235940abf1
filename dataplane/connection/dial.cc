#include "dataplane/connection/dial.h"

#include <algorithm>
#include <utility>

namespace apilb {
namespace {

// A backend this near fills whatever window the kernel's tuning opens, before a client that does
// not read can be noticed. So its window stays small until the client has shown that it reads.
void LimitIfNear(Kernel& kernel, Backend& backend, int socket) {
  constexpr Duration kNear = std::chrono::milliseconds(1);
  if (!backend.near() && kernel.CheckDelivery(socket).round_trip <= kNear) backend.near() = true;
  if (backend.near()) kernel.LimitUnread(socket, true);
}

// These say that this host is short of something, and nothing about the backend.
bool IsLocalShortage(int error) {
  return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
}

}  // namespace

template <typename Predicate>
bool Dial::Drop(Context& context, Predicate predicate) {
  return 0 < std::erase_if(attempts_, [&](const Attempt& attempt) {
           if (!predicate(attempt)) return false;
           tried_.push_back(attempt.backend->address());
           ReturnUnusedTrial(attempt);
           context.kernel.Close(attempt.peer.socket(), Ending::kReset);
           attempt.backend->Release();
           return true;
         });
}

bool Dial::DropFailed(Context& context) {
  return Drop(context, [](const Attempt& each) {
    return each.peer.failed() && each.state != State::kRejected;
  });
}

// A health checker that only connects says nothing of a suspect.
void Dial::ReturnUnusedTrial(const Attempt& attempt) const {
  if (attempt.trial && flight_ == FirstFlight::kPartial)
    attempt.backend->evidence().set_trial(true);
}

void Dial::Blame(Context& context, Attempt& attempt, FailoverReason reason) {
  if (std::exchange(attempt.blamed, true)) return;
  if (attempt.backend->CountFailover(reason)) context.crew.Notify();
}

// A backend is right to close on a client that is slow to speak, or stops half-way.
void Dial::OnClosedEarly(Context& context, Attempt& attempt) {
  const bool prompt = attempt.sent == 0 && context.now < attempt.since + kHedgeAfter;
  if (!prompt && !(has_hello() && attempt.sent == bytes_.size())) {
    attempt.blamed = true;
    return;
  }
  Blame(context, attempt, FailoverReason::kClosedEarly);
  closed_early_.push_back(attempt.backend->address());
}

// Only now is it certain that the ClientHello was good, and that the others were at fault.
void Dial::OnHelloAccepted(Context& context, const Attempt& winner, ClientSet client) {
  bool news = winner.backend->evidence().NoteAnswer(context.now - winner.since, context.now);
  const auto note = [&](Backend& backend, Fate fate) {
    news |= backend.evidence().NoteFate(fate, client, context.now);
  };
  for (Attempt& other : attempts_) {
    if (other.state == State::kRejected) {
      other.blamed = false;
      Blame(context, other, FailoverReason::kAlert);
      note(*other.backend, Fate::kRejected);
    } else if (other.state == State::kConnected && other.sent > 0 && other.since < winner.since &&
               context.now >= other.since + kHedgeAfter) {
      note(*other.backend, Fate::kIgnored);
    }
  }
  if (!closed_early_.empty()) {
    const SharedPool::View set(*pool_, context.worker);
    for (const Member& member : set->members) {
      if (std::ranges::count(closed_early_, member.backend->address()) > 0)
        note(*member.backend, Fate::kDropped);
    }
  }
  if (news) context.crew.Notify();
}

void Dial::OnClientInput(const Completion& done) {
  if (EndsInput(done)) client_ended_ = true;
  if (BytesOf(done).empty()) return;
  bytes_.append(BytesOf(done));
  if (client_.awaits_header()) return;
  flight_ = reader_.Read(bytes_);
  if (flight_ == FirstFlight::kClientHello) partial_exposed_ = false;
}

ProxyReading Dial::TakeProxyHeader() {
  const ProxyReading reading = ReadProxyHeader(bytes_);
  if (reading.kind != ProxyReading::Kind::kWhole) return reading;
  if (reading.header.source != Address()) destination_ = reading.header.destination;
  bytes_.erase(0, reading.size);
  flight_ = reader_.Read(bytes_);
  return reading;
}

// It goes at once, since a backend that speaks first waits for it. A new socket has room for it.
void Dial::SendProxyHeader(Context& context, Attempt& attempt) {
  if (!destination_) destination_ = context.kernel.OwnAddress(client_socket_);
  const std::string header =
      WriteProxyHeader({client_.Learn(context, client_socket_), destination_.value_or(Address()),
                        client_.origin() == ClientOrigin::kProxyItself});
  if (context.kernel.Send(attempt.peer.socket(), header) == std::ssize(header)) return;
  attempt.peer.Check(-EPIPE);
  OnClosedEarly(context, attempt);
}

std::optional<Dial::Winner> Dial::OnAttemptEvent(Context& context, const Completion& done) {
  Attempt& attempt = *std::ranges::find(attempts_, done.socket,
                                        [](const Attempt& each) { return each.peer.socket(); });
  attempt.peer.Note(done);
  const std::string_view bytes = BytesOf(done);
  if (attempt.state == State::kRejected) {
    attempt.answer.append(bytes);
    return std::nullopt;
  }
  if (!bytes.empty() && has_hello() && attempt.sent == bytes_.size()) {
    if (!IsFatalAlert(bytes)) {
      OnHelloAccepted(context, attempt, ClientSetOf(client_.Learn(context, client_socket_)));
      Winner winner = Commit(context, attempt);
      winner.accepted_hello = true;
      return winner;
    }
    if (replayable() &&
        std::ranges::count(attempts_, State::kRejected, &Attempt::state) < kMostAlertReplays) {
      attempt.state = State::kRejected;
      attempt.answer = bytes;
      attempt.blamed = true;
      attempt.peer.StopReceiving(context);
      return std::nullopt;
    }
  }
  if (!bytes.empty()) {
    // If another backend has seen bytes that cannot be sent twice, this one may not win.
    if (!partial_exposed_ || attempt.sent > 0) return Commit(context, attempt);
    attempt.peer.Check(-EPROTO);
  }

  if (attempt.state == State::kConnecting) {
    if (done.result < 0) attempt.peer.Check(context.kernel.TakeError(done.socket));
    if (attempt.peer.failed()) {
      Blame(context, attempt, FailoverReason::kConnectFailed);
    } else {
      attempt.backend->CountConnect(context.now - attempt.since);
      LimitIfNear(context.kernel, *attempt.backend, done.socket);
      attempt.state = State::kConnected;
      attempt.since = context.now;
      if (pool_->send_proxy()) SendProxyHeader(context, attempt);
    }
  } else if (EndsInput(done)) {
    OnClosedEarly(context, attempt);
    attempt.state = State::kHungUp;
    attempt.since = context.now;
  }
  DropFailed(context);
  return std::nullopt;
}

Dial::Progress Dial::Advance(Context& context) {
  if (!expired_ && context.now >= give_up_at_) Expire(context);
  for (;;) {
    if (Attempt* choice = replayable() ? nullptr : SoleChoice()) {
      return {.winner = Commit(context, *choice)};
    }
    if (partial_exposed_ && !replayable()) return {.failure = CloseReason::kBackendReset};

    const Time feed_at = Feed(context);
    if (DropFailed(context)) continue;
    const std::optional<Time> try_at = TryNextBackend(context);
    if (try_at) return Conclude(context, std::min(feed_at, *try_at));
  }
}

// The attempt that gets bytes which cannot be sent twice. Of two that have the ClientHello, the
// earlier has been silent for longer.
Dial::Attempt* Dial::SoleChoice() {
  Attempt* choice = nullptr;
  for (Attempt& attempt : attempts_) {
    if (attempt.state != State::kConnected) continue;
    if (attempt.sent > 0 || (choice == nullptr && !partial_exposed_)) choice = &attempt;
  }
  return choice;
}

// When this attempt has taken so long that another backend should be tried beside it.
Time Dial::PatienceEnd(const Attempt& attempt) const {
  if (attempt.state == State::kHungUp || attempt.state == State::kRejected) return kLongAgo;
  if (attempt.state == State::kConnecting) return attempt.since + kRaceAfter;
  if (flight_ != FirstFlight::kClientHello || attempt.sent == 0) return kNever;
  // A backend that answers others is only busy, and a hedge would add to an overload. But if those
  // answers take far less than this one already has, this ClientHello has been lost.
  const EvidenceCollector& evidence = attempt.backend->evidence();
  const Time overtaken_at = attempt.since + 2 * evidence.slowest_answer();
  return std::max(attempt.since, std::min(evidence.last_answer(), overtaken_at)) + kHedgeAfter;
}

Time Dial::NextAttemptAt() const {
  Time next = kLongAgo;
  for (const Attempt& attempt : attempts_) next = std::max(next, PatienceEnd(attempt));
  return next;
}

// While every backend is slow, a pause in one's answers may only echo a pause in the arrivals. A
// hedge would then wait as long again, so it is put off by the delay that they all have.
Time Dial::HedgePaysAt(const BackendSet& set, Time now) const {
  Time at = kLongAgo;
  for (const Attempt& attempt : attempts_) {
    if (attempt.state != State::kConnected || attempt.sent == 0) continue;
    Duration common = attempt.backend->evidence().present_delay(now);
    if (common == Duration::zero()) continue;
    for (const Member& member : set.members) {
      if (member.rank > attempt.rank || member.suspect) continue;
      common = std::min(common, member.backend->evidence().present_delay(now));
    }
    at = std::max(at, attempt.since + common + kHedgeAfter);
  }
  return std::min(at, give_up_at_ - 2 * kHedgeAfter);  // That leaves time for two.
}

// Gives the client's bytes to the connected attempts that may have them. A racer that connected
// late stands by until those before it are silent; the time of that is returned.
Time Dial::Feed(Context& context) {
  Time deadline = kNever;
  for (Attempt& attempt : attempts_) {
    if (attempt.state == State::kConnecting) attempt.peer.AwaitRoom(context);
    if (attempt.state != State::kConnected) continue;
    attempt.peer.Receive(context);
    if (attempt.sent == bytes_.size() || attempt.peer.awaiting_room()) continue;
    if (attempt.sent == 0) {
      Time turn = partial_exposed_ ? kNever : kLongAgo;
      for (const Attempt& other : attempts_) {
        if (other.sent > 0) turn = std::max(turn, PatienceEnd(other));
      }
      if (context.now < turn) {
        deadline = std::min(deadline, turn);
        continue;
      }
    }
    const std::string_view rest = std::string_view(bytes_).substr(attempt.sent);
    const size_t sent = attempt.peer.Check(context.kernel.Send(attempt.peer.socket(), rest));
    if (sent > 0) {
      attempt.sent += sent;
      attempt.since = context.now;
      partial_exposed_ = flight_ != FirstFlight::kClientHello;
    }
    if (attempt.peer.failed()) {
      OnClosedEarly(context, attempt);
    } else if (sent < rest.size()) {
      attempt.peer.AwaitRoom(context);
    }
  }
  return deadline;
}

// Returns nothing if it is to be called again at once, as when it has tried a backend, and
// otherwise when to ask again.
std::optional<Time> Dial::TryNextBackend(Context& context) {
  if (expired_) return kNever;
  if (const Time next = NextAttemptAt(); context.now < next) return next;

  std::vector<Address> excluded = tried_;
  for (const Attempt& attempt : attempts_) excluded.push_back(attempt.backend->address());
  Member member;
  std::optional<Address> target;
  {
    const SharedPool::View set(*pool_, context.worker);
    if (const Time at = HedgePaysAt(*set, context.now); context.now < at) return at;
    waits_ = Picker::HasUntried(*set, excluded);
    if (!waits_) return context.now + kRaceAfter;  // One may yet be added.
    if (!context.dials.Admit(context.slot, frontend_, pool_)) return kNever;
    const Member* picked = context.picker.Pick(*set, pool_->turn(), excluded, context.now);
    if (picked == nullptr) return context.now + kRoomTick;
    waits_ = false;
    member = *picked;
    for (const Attempt& attempt : attempts_) {
      const Time silent_at = attempt.since + kHedgeAfter;
      const bool better = attempt.state == State::kConnecting && attempt.rank < member.rank;
      if (better && context.now < silent_at) return silent_at;
    }
    // While the view still keeps it alive. Another worker may have taken its last place.
    if (!member.backend->TryHold(set->LimitOf(member))) return std::nullopt;
    target = TransparentTarget(context, *set, *member.backend);
  }
  for (Attempt& attempt : attempts_) {
    const bool connecting = attempt.state == State::kConnecting;
    Blame(context, attempt, connecting ? FailoverReason::kConnectSlow : FailoverReason::kSilent);
  }
  Connect(context, *member.backend, member.rank, target);
  return std::nullopt;
}

std::optional<Address> Dial::TransparentTarget(Context& context, const BackendSet& set,
                                               const Backend& backend) {
  for (const TransparentPath& path : set.transparent) {
    if (path.backend != backend.address()) continue;
    const Address& client = client_.Learn(context, client_socket_);
    if (!client.is_wildcard() && client.family() == path.target.family()) return path.target;
  }
  return std::nullopt;
}

void Dial::Connect(Context& context, Backend& backend, int rank, std::optional<Address> target) {
  // A backend that speaks TLS has nothing to say until the client has.
  const bool send_follows = !bytes_.empty() || backend.evidence().last_answer() != kLongAgo;
  int socket =
      target ? context.ports.ConnectAs(client_.address(), *target, send_follows, context.now) : -1;
  // Some addresses, such as link-local ones, can be no source. But a client that uses up its ports
  // must not gain a disguise by it.
  if (socket < 0 && socket != -EADDRNOTAVAIL) {
    socket = context.ports.Connect(backend, frontend_, send_follows, context.now);
  }
  backend.Count(BackendEvent::kAttempt);
  Attempt attempt{.backend = &backend,
                  .peer = Peer(socket),
                  .since = context.now,
                  .rank = static_cast<uint8_t>(rank),
                  .trial = context.picker.took_trial()};
  if (socket >= 0) {
    attempts_.push_back(attempt);
    return;
  }
  if (socket == -EADDRNOTAVAIL || socket == -ENODEV) {
    failure_ = CloseReason::kNoPorts;
  } else if (IsLocalShortage(-socket)) {
    failure_ = CloseReason::kNoDescriptors;
  } else {
    Blame(context, attempt, FailoverReason::kConnectFailed);
  }
  tried_.push_back(backend.address());
  backend.Release();
}

// What has connected stays, however long its backend takes to answer.
void Dial::Expire(Context& context) {
  expired_ = true;
  if (std::exchange(waits_, false)) failure_ = CloseReason::kConnectTimeout;
  bool ignored = false;
  for (Attempt& attempt : attempts_) {
    if (attempt.state == State::kConnecting) {
      Blame(context, attempt, FailoverReason::kConnectSlow);
    } else {
      if (attempt.state == State::kConnected && has_hello() && attempt.sent > 0 &&
          context.now >= attempt.since + kHedgeAfter) {
        Blame(context, attempt, FailoverReason::kSilent);
        ignored = true;
      }
      context.kernel.KeepAlive(attempt.peer.socket());
    }
  }
  if (ignored) pool_->CountUnanswered();
  if (Drop(context, [](const Attempt& each) { return each.state == State::kConnecting; })) {
    failure_ = CloseReason::kConnectTimeout;
  }
}

// Decides what to do when no further attempt can start now.
Dial::Progress Dial::Conclude(Context& context, Time deadline) {
  const auto hung_up = [](const Attempt& each) { return each.state == State::kHungUp; };
  if (!waits_ && attempts_.size() == 1 && hung_up(attempts_[0]) && attempts_[0].sent == 0) {
    // With nowhere else to go, a TLS client is best reset. Any other is owed the FIN, which may be
    // a half-close. So wait a moment to learn which this is.
    const Time decide_at = attempts_[0].since + kRaceAfter;
    if (!replayable() || (bytes_.empty() && context.now >= decide_at)) {
      return {.winner = Commit(context, attempts_[0])};
    }
    if (bytes_.empty()) return {.deadline = decide_at};
  }
  Drop(context, hung_up);
  const auto rejected = [](const Attempt& each) { return each.state == State::kRejected; };
  const bool hopeless = !waits_ && std::ranges::all_of(attempts_, rejected);
  if (const auto first = std::ranges::find_if(attempts_, rejected);
      first != attempts_.end() && (hopeless || expired_)) {
    return {.winner = Commit(context, *first)};
  }
  if (hopeless && !expired_ && has_hello() && !closed_early_.empty()) pool_->CountUnanswered();
  if (hopeless) return {.failure = failure_};
  return {.deadline = expired_ ? deadline : std::min(deadline, give_up_at_)};
}

Dial::Winner Dial::Commit(Context& context, Attempt& attempt) {
  ReturnUnusedTrial(attempt);
  Winner winner{
      attempt.backend, attempt.peer, {.delivered = attempt.sent}, {std::move(attempt.answer)}};
  winner.to_backend.unsent = std::move(bytes_.erase(0, attempt.sent));
  winner.to_backend.source_ended = client_ended_;
  attempts_.erase(attempts_.begin() + (&attempt - attempts_.data()));
  AbandonAll(context);
  return winner;
}

void Dial::Abandon(Context& context, const Backend& backend) {
  Drop(context, [&](const Attempt& each) { return each.backend == &backend; });
}

void Dial::AbandonAll(Context& context) {
  Drop(context, [](const Attempt&) { return true; });
}

int Dial::SocketTo(const Backend& backend) const {
  const auto attempt = std::ranges::find(attempts_, &backend, &Attempt::backend);
  return attempt == attempts_.end() ? -1 : attempt->peer.socket();
}

const Backend* Dial::latest_backend() const {
  return attempts_.empty() ? nullptr : attempts_.back().backend;
}

bool Dial::StopReceiving(Context& context) {
  for (Attempt& attempt : attempts_) attempt.peer.StopReceiving(context);
  return std::ranges::none_of(attempts_, [](const Attempt& each) { return each.peer.receiving(); });
}

// A FIN that has been read can be read again, so the record need not mention an attempt's.
void Dial::Describe(Context& context, ConnectionRecord& record) {
  for (const Attempt& attempt : attempts_) {
    record.attempts.push_back({.backend = attempt.backend,
                               .socket = attempt.peer.socket(),
                               .rank = attempt.rank,
                               .connected = attempt.state != State::kConnecting,
                               .sent = attempt.sent,
                               .since = attempt.since,
                               .alert = attempt.answer,
                               .failed = attempt.peer.failed()});
    context.kernel.Close(attempt.peer.socket(), Ending::kKeepOpen);
    attempt.backend->Release();
  }
  attempts_.clear();
  record.to_backend.unsent = std::move(bytes_);
  record.to_backend.source_ended = client_ended_;
  record.tried = std::move(tried_);
  record.partial_exposed = partial_exposed_;
  if (client_.origin() == ClientOrigin::kHeader) record.destination = destination_;
}

void Dial::Restore(ConnectionRecord& record) {
  bytes_ = std::move(record.to_backend.unsent);
  if (!client_.awaits_header()) flight_ = reader_.Read(bytes_);
  destination_ = record.destination;
  client_ended_ = record.to_backend.source_ended;
  tried_ = std::move(record.tried);
  partial_exposed_ = record.partial_exposed;
  for (const AttemptRecord& attempt : record.attempts) {
    attempts_.push_back({.backend = attempt.backend,
                         .peer = Peer(attempt.socket, attempt.failed),
                         .since = attempt.since,
                         .sent = std::min<uint32_t>(attempt.sent, bytes_.size()),
                         .rank = static_cast<uint8_t>(attempt.rank),
                         .state = !attempt.alert.empty() ? State::kRejected
                                  : attempt.connected    ? State::kConnected
                                                         : State::kConnecting,
                         .blamed = !attempt.alert.empty(),
                         .answer = attempt.alert});
  }
}

}  // namespace apilb
