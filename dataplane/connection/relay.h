#pragma once

#include <chrono>
#include <cstddef>
#include <optional>

#include "dataplane/connection/client_side.h"
#include "dataplane/connection/closing_rules.h"
#include "dataplane/connection/context.h"
#include "dataplane/connection/dial.h"
#include "dataplane/connection/flow.h"
#include "dataplane/connection/peer.h"
#include "dataplane/connection/relay_observer.h"
#include "dataplane/shared/connection_record.h"

namespace apilb {

// The last phase of a connection: two Flows carry bytes between the client and the backend that the
// Dial chose, until the ClosingRules end the connection. The backend never changes.
//
// It owns the backend's socket, and must be ended by Close or Describe. The Connection owns it, and
// only the worker's thread uses it. The methods that Connection also has are explained there. They
// are handed the ClientSide because a stored reference would make every idle connection larger.
class Relay {
 public:
  static constexpr Duration kDeliveryCheckPeriod = std::chrono::seconds(10);

  Relay(Context& context, ClientSide& client, Dial::Winner&& winner);
  Relay(Context& context, ConnectionRecord& record);

  int Outlet(const ClientSide& client, const Completion& done) const;
  void Handle(Context& context, ClientSide& client, const Completion& done,
              std::optional<int> sent);
  // Like Handle, for the completion with which the backend won the dial.
  void HandleFirstAnswer(Context& context, ClientSide& client, const Completion& done);
  bool expects_chunks() const { return to_backend_.expects_chunk() || to_client_.expects_chunk(); }
  size_t MoveChunks(Context& context, ClientSide& client);
  void OnDeadline(Context& context, ClientSide& client);
  Next Advance(Context& context, ClientSide& client);
  bool steady(const ClientSide& client) const {
    return keeps_alive_ && !observer_.resting() && to_backend_.steady(client.peer, backend_peer_) &&
           to_client_.steady(backend_peer_, client.peer);
  }

  bool delivering(const ClientSide& client, Time now) const {
    return undelivered_ || now < client.active_at + 2 * kDeliveryCheckPeriod;
  }
  std::optional<CloseReason> CheckDelivery(Context& context, ClientSide& client);
  // Whether an eviction must pass over this connection for now, because its client has yet to get
  // bytes that the backend sent.
  bool SparedFromEviction(Context& context, ClientSide& client);
  void Close(Context& context, const ClientSide& client, CloseReason reason);

  const RelayObserver& observer() const { return observer_; }
  int SocketTo(const Backend& backend) const {
    return &observer_.backend() == &backend ? backend_peer_.socket() : -1;
  }
  void Summarize(ConnectionSummary& summary) const;

  // Returns whether the backend's socket has stopped receiving.
  bool StopReceiving(Context& context);
  void Describe(Context& context, const ClientSide& client, ConnectionRecord& record);

 private:
  class Meter;

  void CountTraffic(Context& context, ClientSide& client, WorkerCounter Traffic::*direction,
                    uint64_t bytes);
  void RestIfDrained(Context& context, const ClientSide& client);
  ClosingRules Rules(Context& context, ClientSide& client);

  Peer backend_peer_;
  Flow to_backend_;
  Flow to_client_;
  [[no_unique_address]] RelayObserver observer_;  // The next members fit in its padding.
  bool keeps_alive_ = false;                      // TCP keepalive is on for the backend's socket.
  bool undelivered_ = false;  // The last CheckDelivery found bytes still on their way.
};

}  // namespace apilb
