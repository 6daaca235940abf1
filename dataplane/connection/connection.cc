#include "dataplane/connection/connection.h"

#include <algorithm>
#include <utility>

#include "dataplane/connection/routing.h"
#include "dataplane/wire/short_records.h"

namespace apilb {
namespace {

using std::chrono::seconds;

// Keepalive takes four system calls, which a brief connection can do without.
constexpr Duration kKeepAliveAfter = seconds(1);
// Once the client has room again, what had queued up is read within this.
constexpr Duration kCatchingUp = seconds(1);
// A client acknowledges what it has been sent within this.
constexpr Duration kReceiptsWithin = seconds(1);
// More than the kernels take in for a client that does not read.
constexpr uint64_t kProvesReading = 1 << 20;

}  // namespace

// Counts the bytes that the flows deliver during its life.
class Connection::Meter {
 public:
  Meter(Context& context, Connection& connection)
      : context_(context),
        connection_(connection),
        to_backend_(connection.to_backend_.delivered()),
        to_client_(connection.to_client_.delivered()) {}
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;

  ~Meter() {
    Count(&Traffic::to_backend, connection_.to_backend_.delivered() - to_backend_);
    Count(&Traffic::to_client, connection_.to_client_.delivered() - to_client_);
    if (to_client_ < kProvesReading && connection_.to_client_.delivered() >= kProvesReading) {
      context_.kernel.LimitUnread(connection_.backend_peer_.socket(), false);
      context_.kernel.TakeMoreUnsent(connection_.client_.socket());
    }
  }

 private:
  void Count(WorkerCounter Traffic::*direction, uint64_t bytes) {
    if (bytes == 0) return;
    connection_.active_at_ = context_.now;
    (connection_.backend_->lane(context_.worker).traffic.*direction).Add(bytes);
    (connection_.frontend_->traffic(context_.worker).*direction).Add(bytes);
  }

  Context& context_;
  Connection& connection_;
  const uint64_t to_backend_;
  const uint64_t to_client_;
};

Connection::Connection(Context& context, Arrival arrival)
    : client_(arrival.socket),
      frontend_(arrival.frontend),
      accepted_at_(context.now),
      active_at_(context.now),
      who_(arrival.client),
      ticket_(context.silent.TakeTicket()),
      by_name_(RoutesByName(*frontend_, context.worker)) {
  dial_ = std::make_unique<Dial>(*frontend_, who_, client_.socket());
  if (by_name_) ++frontend_->waiting();
  // Asked now, because the kernel forgets a peer's address when the connection is reset.
  if (context.options.log_connections) who_.Learn(context, client_.socket());
}

Connection::Connection(Context& context, ConnectionRecord record)
    : client_(record.client_socket, record.to_backend.source_failed),
      backend_peer_(record.backend_socket, record.to_client.source_failed),
      frontend_(record.frontend),
      pool_(record.pool),
      backend_(record.backend),
      accepted_at_(record.accepted_at),
      active_at_(record.active_at),
      behind_until_(record.behind_until),
      who_(context, record),
      ticket_(context.silent.TakeTicket()),
      by_name_(pool_ == nullptr && RoutesByName(*frontend_, context.worker)),
      keeps_alive_(record.keeps_alive),
      undelivered_(true) {
  if (context.options.log_connections) who_.Learn(context, client_.socket());
  if (backend_ == nullptr) {
    dial_ = std::make_unique<Dial>(*frontend_, who_, client_.socket());
    silent_in_pool_ = pool_ != nullptr;  // See HoldBackends.
    if (pool_ == nullptr) refusal_ = who_.ScreenAgain(context, *frontend_, client_.socket());
    if (by_name_) ++frontend_->waiting();
    const Time began = record.routed_at.value_or(accepted_at_);
    if (pool_ != nullptr) dial_->Begin(*pool_, began + context.options.connect_timeout);
    dial_->Restore(record);
    place_secured_ = pool_ != nullptr && !dial_->unspoken();
    return;
  }
  context.questions.Join(*backend_);
  to_backend_.Restore(std::move(record.to_backend));
  to_client_.Restore(std::move(record.to_client));
}

int Connection::Outlet(const Completion& done) const {
  if (dial_ || BytesOf(done).empty()) return -1;
  const bool from_client = done.socket == client_.socket();
  const Peer& sink = from_client ? backend_peer_ : client_;
  return (from_client ? to_backend_ : to_client_).clear_to_send(sink) ? sink.socket() : -1;
}

void Connection::Handle(Context& context, const Completion& done, std::optional<int> sent) {
  const Meter meter(context, *this);
  if (context.options.fast_paths.gather) NoteForFanOut(context, done);
  const bool is_input = done.request != Request::kWritable;
  if (done.socket == client_.socket()) {
    client_.Note(done);
    if (dial_) {
      active_at_ = context.now;
      dial_->OnClientInput(done);
    } else if (is_input) {
      if (handshake_.pending()) NoteFate(context, handshake_.OnClientBytes(BytesOf(done)));
      if (EndsInput(done) || !OnlyAcknowledges(BytesOf(done))) gathering_.OnRequest();
      NoteSaid(context, BytesOf(done));
      to_backend_.OnInput(context, {client_, backend_peer_}, done, sent);
    } else {
      behind_until_ = context.now + kCatchingUp;
    }
    return;
  }

  if (dial_) {
    if (!BytesOf(done).empty() && !SecurePlace(context)) return;
    std::optional<Dial::Winner> winner = dial_->OnAttemptEvent(context, done);
    if (!winner) return;
    Commit(context, std::move(*winner));
  }
  backend_peer_.Note(done);
  if (is_input) to_client_.OnInput(context, {backend_peer_, client_}, done, sent);
  if (!BytesOf(done).empty()) NoteHeard(context, BytesOf(done).size());
}

// An event may come in several writes, and the client may acknowledge it once.
void Connection::NoteForFanOut(Context& context, const Completion& done) {
  const std::string_view bytes = BytesOf(done);
  const bool quiet = context.now >= active_at_ + FanOut::kQuiet;
  bool follows = std::exchange(after_event_, false) && !dial_ && !bytes.empty();
  if (done.socket == client_.socket()) {
    follows = follows && !quiet && OnlyAcknowledges(bytes);
  } else if (quiet && !dial_ && !bytes.empty()) {
    follows = after_event_ = true;
    context.fan_out.OnEvent(context.now);
  } else {
    after_event_ = follows;
  }
  if (!follows) context.fan_out.OnTalk(context.now);
}

size_t Connection::MoveChunks(Context& context) {
  const Meter meter(context, *this);
  const size_t from_client = to_backend_.MoveChunk(context, {client_, backend_peer_});
  const size_t from_backend = to_client_.MoveChunk(context, {backend_peer_, client_});
  if (from_client > 0) gathering_.OnRequest();
  if (from_backend > 0) NoteHeard(context, from_backend);
  if (from_client > 0) NoteQuestion(context);
  return from_client + from_backend;
}

void Connection::NoteFate(Context& context, std::optional<Fate> fate) {
  if (fate && backend_->evidence().NoteFate(*fate, ClientSetOf(who_.address()), context.now)) {
    context.crew.Notify();
  }
}

// A request may happen to have the size of a receipt, so one that ends a lull counts as a question.
void Connection::NoteSaid(Context& context, std::string_view bytes) {
  if (bytes.empty()) return;
  if (context.now >= active_at_ + kReceiptsWithin || !HasSizeOfReceipts(bytes)) {
    NoteQuestion(context);
  }
}

void Connection::NoteQuestion(Context& context) {
  context.questions.OnQuestion(*backend_, asker_, context.now);
}

void Connection::NoteHeard(Context& context, size_t bytes) {
  if (behind(context.now)) {
    context.questions.OnBacklog(*backend_, context.now);
  } else {
    context.questions.OnHeard(*backend_, asker_, bytes, context.now);
  }
  if (!context.options.fast_paths.gather) return;
  gathering_.OnBytes(bytes, context.options, context.now);
  // A pipe holds a fixed number of packets, so small ones fill it before the socket is empty.
  if (gathering_.earned() && to_client_.flowing(client_) && to_backend_.flowing(backend_peer_) &&
      (backend_peer_.receiving() || !context.kernel.UnreadAge(backend_peer_.socket()))) {
    gathering_.BeginRest(context.now);
  }
}

void Connection::EndRest(Context& context) {
  const Meter meter(context, *this);
  gathering_.EndRest(context.now);
  const auto said = to_backend_.CopyWaiting(context, {client_, backend_peer_});
  if (!said || !OnlyAcknowledges(*said)) gathering_.OnRequest();
  if (said) NoteSaid(context, *said);
  if (to_client_.flowing(client_)) to_client_.ExpectChunk(backend_peer_);
}

void Connection::Commit(Context& context, Dial::Winner winner) {
  SetSilent(context, false);
  dial_.reset();
  backend_ = winner.backend;
  backend_->Count(BackendEvent::kCommit);
  context.questions.Join(*backend_);
  if (winner.to_backend.delivered > 0 || !winner.to_backend.unsent.empty()) NoteQuestion(context);
  backend_peer_ = winner.peer;
  to_backend_.Restore(std::move(winner.to_backend));
  to_client_.Restore(std::move(winner.to_client));
  if (winner.accepted_hello) handshake_.Begin();
}

// The backend may be gone afterwards.
void Connection::LeaveBackend(Context& context) {
  context.questions.Leave(*backend_, asker_);
  backend_->Release();
}

void Connection::OnDeadline(Context& context) {
  if (!gathering_.resting()) {
    if (!client_.has_input_request()) client_.CheckForError(context);
    if (dial_) return;
    if (!backend_peer_.has_input_request()) backend_peer_.CheckForError(context);
  } else if (context.now >= gathering_.rest_end()) {
    EndRest(context);
  }
  if (!keeps_alive_ && context.now >= accepted_at_ + kKeepAliveAfter) OnKept(context);
}

void Connection::OnKept(Context& context) {
  context.kernel.KeepAlive(backend_peer_.socket());
  keeps_alive_ = true;
  NoteFate(context, handshake_.OnKept());
  const bool lossy = context.kernel.CheckDelivery(backend_peer_.socket()).retransmissions > 0;
  if (backend_->evidence().NoteKept(lossy)) context.crew.Notify();
}

std::optional<CloseReason> Connection::CheckDelivery(Context& context) {
  const Next next = Rules(context).ApplyDeliveryTimeout();
  undelivered_ = next.deadline != kNever;
  return next.close;
}

Connection::Next Connection::Advance(Context& context) {
  Next next = dial_ ? AdvanceDial(context) : AdvanceFlows(context);
  if (next.close) return next;
  // A client that is not being read produces no event when it fails, so OnDeadline polls for that.
  if (!client_.has_input_request()) {
    next.deadline = std::min(next.deadline, context.now + seconds(1));
  }
  return Rules(context).ApplyIdleTimeout(next);
}

ClosingRules Connection::Rules(Context& context) {
  return {context, {client_, backend_peer_, to_backend_, to_client_}, active_at_};
}

Connection::Next Connection::AdvanceDial(Context& context) {
  if (client_.failed()) return {.close = CloseReason::kClientReset};
  if (refusal_) return {.close = refusal_};
  const std::optional<Next> outside = pool_ == nullptr ? EnterPool(context) : std::nullopt;
  if (!outside && !dial_->unspoken() && !SecurePlace(context)) return {.close = refusal_};
  SetSilent(context, dial_->unspoken());
  if (outside) return *outside;
  Dial::Progress progress = dial_->Advance(context);
  if (progress.failure) return {.close = progress.failure};
  if (progress.winner) {
    {
      const Meter meter(context, *this);
      Commit(context, std::move(*progress.winner));
    }
    return AdvanceFlows(context);
  }
  if (dial_->wants_client_bytes()) {
    client_.Receive(context);
  } else {
    client_.StopReceiving(context);
  }
  return {.deadline = progress.deadline};
}

Connection::Next Connection::AdvanceFlows(Context& context) {
  {
    const Meter meter(context, *this);
    // The chunk that a rest has gathered decides whether another follows.
    const bool resting =
        gathering_.resting() ||
        (gathering_.earned() && to_client_.expects_chunk() && !client_.has_input_request());
    to_backend_.Advance(context, {client_, backend_peer_}, resting);
    to_client_.Advance(context, {backend_peer_, client_}, resting);
  }
  Next next = Rules(context).Apply();
  // The FINs come after the rules, since a close sends them without a call of their own.
  if (next.close) return next;
  to_backend_.PassOnFin(context, {client_, backend_peer_});
  to_client_.PassOnFin(context, {backend_peer_, client_});
  if (gathering_.resting()) next.deadline = std::min(next.deadline, gathering_.rest_end());
  if (!keeps_alive_) next.deadline = std::min(next.deadline, accepted_at_ + kKeepAliveAfter);
  return next;
}

int Connection::SocketTo(const Backend& backend) const {
  if (dial_) return dial_->SocketTo(backend);
  return backend_ == &backend ? backend_peer_.socket() : -1;
}

std::optional<Connection::Next> Connection::Cut(Context& context, const Backend& backend,
                                                CloseReason reason) {
  if (dial_) {
    dial_->Abandon(context, backend);
    Next next = Advance(context);
    if (next.close) next.close = reason;
    return next;
  }
  if (reason == CloseReason::kEvicted &&
      (context.now < behind_until_ || Rules(context).SparesFromEviction())) {
    return std::nullopt;
  }
  return Next{.close = reason};
}

// Anything but an orderly end is a reset, so that a stream cut short never looks complete.
void Connection::Close(Context& context, CloseReason reason) {
  const bool orderly = reason == CloseReason::kFinished || reason == CloseReason::kHalfClosed;
  frontend_->CountClose(reason, who_.address());
  context.kernel.Close(client_.socket(), orderly ? Ending::kOrderly : Ending::kReset);
  if (dial_) {
    dial_->AbandonAll(context);
  } else {
    if (orderly || reason == CloseReason::kClientReset || reason == CloseReason::kBackendReset) {
      NoteFate(context, handshake_.OnEnd());
      if (!keeps_alive_) backend_->evidence().NoteBrief(reason == CloseReason::kBackendReset);
    }
    to_backend_.Discard(context);
    to_client_.Discard(context);
    context.kernel.Close(backend_peer_.socket(),
                         reason == CloseReason::kFinished ? Ending::kOrderly : Ending::kReset);
    LeaveBackend(context);
  }
  const int lane = LeaveFrontend(context);
  if (pool_ == nullptr) return;
  if (reason == CloseReason::kNoBackend || reason == CloseReason::kConnectTimeout) {
    pool_->Count(PoolEvent::kUnserved);
  }
  pool_->Release(lane);
}

Time Connection::UnreadArrival(Context& context, const Backend& backend) const {
  if (behind(context.now)) return kLongAgo;
  const std::optional<Duration> age = context.kernel.UnreadAge(SocketTo(backend));
  return age ? context.now - *age : kLongAgo;
}

ConnectionSummary Connection::Summarize(Context& context) {
  const Backend* backend = dial_ ? dial_->latest_backend() : backend_;
  return {.frontend = frontend_,
          .client = who_.Learn(context, client_.socket()),
          .backend = backend != nullptr ? std::optional(backend->address()) : std::nullopt,
          .accepted_at = accepted_at_,
          .bytes_to_backend = to_backend_.delivered(),
          .bytes_to_client = to_client_.delivered(),
          .pool = pool_};
}

bool Connection::StopReceiving(Context& context) {
  backend_peer_.StopReceiving(context);
  client_.StopReceiving(context);
  const bool attempts_stopped = !dial_ || dial_->StopReceiving(context);
  return attempts_stopped && !client_.receiving() && !backend_peer_.receiving();
}

ConnectionRecord Connection::Describe(Context& context) {
  ConnectionRecord record{
      .frontend = frontend_,
      .client_socket = client_.socket(),
      .accepted_at = accepted_at_,
      .active_at = active_at_,
      .to_backend = to_backend_.Describe(context, client_),
      .to_client = to_client_.Describe(context, backend_peer_),
      .backend = backend_,
      .backend_socket = backend_peer_.socket(),
      .keeps_alive = keeps_alive_,
      .behind_until = client_.awaiting_room() ? context.now + kCatchingUp : behind_until_,
      .pool = pool_};
  if (who_.origin() != ClientOrigin::kSocket) {
    record.origin = who_.origin();
    record.client = who_.address();
  }
  if (who_.holds_last_place()) record.holds_last_place = true;
  context.kernel.Close(client_.socket(), Ending::kKeepOpen);
  if (dial_) {
    dial_->Describe(context, record);
    const Time began = dial_->give_up_at() - context.options.connect_timeout;
    if (pool_ != nullptr && began != accepted_at_) record.routed_at = began;
  } else {
    context.kernel.Close(backend_peer_.socket(), Ending::kKeepOpen);
    LeaveBackend(context);
  }
  const int lane = LeaveFrontend(context);
  if (pool_ != nullptr) pool_->Release(lane);
  return record;
}

}  // namespace apilb
