#pragma once

#include <memory>
#include <optional>

#include "dataplane/connection/client.h"
#include "dataplane/connection/closing_rules.h"
#include "dataplane/connection/context.h"
#include "dataplane/connection/dial.h"
#include "dataplane/connection/flow.h"
#include "dataplane/connection/peer.h"
#include "dataplane/heuristics/gathering.h"
#include "dataplane/heuristics/handshake_watch.h"
#include "dataplane/shared/connection_record.h"

namespace apilb {

// One client and its backend: first it is let in and its pool is found, then comes a Dial, and then
// two Flows until the ClosingRules end it. It owns its sockets, and must be ended by Close or
// Describe. Used only on its worker's thread.
//
// Handle records what has happened, and Advance decides what follows.
class Connection {
 public:
  using Next = ClosingRules::Next;

  static constexpr Duration kDeliveryCheckPeriod = std::chrono::seconds(10);

  Connection(Context& context, Arrival arrival);
  Connection(Context& context, ConnectionRecord record);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // The socket that the bytes of `done` may be sent to right away, or -1. A caller that sends them
  // gives Handle the result as `sent`, before it tells the connection anything else.
  int Outlet(const Completion& done) const;
  void Handle(Context& context, const Completion& done, std::optional<int> sent);
  // Handle and OnDeadline can make this true. If so, call MoveChunks some time, and then Advance.
  bool expects_chunks() const { return to_backend_.expects_chunk() || to_client_.expects_chunk(); }
  // Returns how many bytes it read.
  size_t MoveChunks(Context& context);
  // To be called when a deadline has come, before Advance.
  void OnDeadline(Context& context);
  Next Advance(Context& context);
  // Whether Advance may be left out after Handle, as it may for most messages.
  bool steady() const {
    return keeps_alive_ && !gathering_.resting() && to_backend_.steady(client_, backend_peer_) &&
           to_client_.steady(backend_peer_, client_);
  }

  // Whether bytes may be on their way to a peer. If so, call CheckDelivery every
  // kDeliveryCheckPeriod. It returns why the connection must be closed, if it must.
  bool delivering(Time now) const {
    return !dial_ && (undelivered_ || now < active_at_ + 2 * kDeliveryCheckPeriod);
  }
  std::optional<CloseReason> CheckDelivery(Context& context);

  // Whether it is committed to `backend`, or has an attempt on it.
  bool Uses(const Backend& backend) const { return SocketTo(backend) >= 0; }
  // Lets go of a backend that it uses, if it may. Returns nothing if it did not.
  std::optional<Next> Cut(Context& context, const Backend& backend, CloseReason reason);
  // For one of the SilentClients. If bytes of its client wait to be read, it leaves them and gives
  // false.
  bool ConfirmSilence(Context& context);
  void Close(Context& context, CloseReason reason);

  // When the latest unread byte that is a sign of life arrived from a backend that it uses, or
  // kLongAgo.
  Time UnreadArrival(Context& context, const Backend& backend) const;
  bool knows_client() const { return who_.address() != Address(); }
  ConnectionSummary Summarize(Context& context);

  // Takes the place of Advance before a handover. Returns whether Describe may be called.
  bool StopReceiving(Context& context);
  ConnectionRecord Describe(Context& context);

 private:
  class Meter;

  int SocketTo(const Backend& backend) const;
  // Whether the client is, or just was, too slow for the backend. What arrives then may have waited
  // in a kernel since before the backend died, and is no sign of life.
  bool behind(Time now) const { return client_.awaiting_room() || now < behind_until_; }
  void NoteForFanOut(Context& context, const Completion& done);
  void NoteSaid(Context& context, std::string_view bytes);
  void NoteQuestion(Context& context);
  void NoteHeard(Context& context, size_t bytes);
  void EndRest(Context& context);
  void NoteFate(Context& context, std::optional<Fate> fate);
  void OnKept(Context& context);
  void Commit(Context& context, Dial::Winner winner);
  void LeaveBackend(Context& context);
  void SetSilent(Context& context, bool silent);
  // Called when the client or its backend first speaks, after which the connection can no longer be
  // displaced. Returns false, and sets `refusal_`, if the place is kept for other addresses.
  bool SecurePlace(Context& context);
  // These two return nothing once that step is done.
  std::optional<Next> AwaitProxyHeader(Context& context);
  std::optional<Next> EnterPool(Context& context);
  // Returns its lane. The frontend may be gone afterwards.
  int LeaveFrontend(Context& context);
  Next AdvanceDial(Context& context);
  Next AdvanceFlows(Context& context);
  ClosingRules Rules(Context& context);

  Peer client_;
  Peer backend_peer_;
  Flow to_backend_;
  Flow to_client_;
  Frontend* frontend_;
  SharedPool* pool_ = nullptr;  // Set when the dial begins.
  Backend* backend_ = nullptr;  // Set when the dial ends.
  std::unique_ptr<Dial> dial_;
  Time accepted_at_;
  Time active_at_;  // When a byte last moved.
  Time behind_until_ = kLongAgo;
  Gathering gathering_;
  Client who_;
  uint16_t ticket_;  // See SilentClients.
  Questions::Asker asker_;
  HandshakeWatch handshake_;
  std::optional<CloseReason> refusal_;  // Found where it could not be closed at once.
  bool silent_ = false;                 // It is among the SilentClients.
  bool silent_in_pool_ = false;         // And counts in SharedPool::silent.
  bool by_name_ = false;                // It waits, or has waited, to be routed.
  bool place_secured_ = false;
  bool keeps_alive_ = false;
  bool after_event_ = false;  // Nothing has passed since one; see FanOut.
  bool undelivered_ = false;  // At the last CheckDelivery.
};

}  // namespace apilb
