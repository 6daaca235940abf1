#pragma once

#include <cstddef>
#include <optional>
#include <variant>

#include "dataplane/connection/admission.h"
#include "dataplane/connection/client_side.h"
#include "dataplane/connection/closing_rules.h"
#include "dataplane/connection/context.h"
#include "dataplane/connection/dial.h"
#include "dataplane/connection/relay.h"
#include "dataplane/shared/connection_record.h"

namespace apilb {

// One client, from the moment that the Acceptor has passed it to a worker until it is closed. A
// connection goes through three phases in order, and can be closed in any of them:
//
//   Admission  finds the client's pool and takes a place there
//   Dial       tries that pool's backends, and commits to one
//   Relay      carries bytes both ways between the client and that backend
//
// A Worker owns it, in a numbered slot, and only that worker's thread uses it. Handle and
// OnDeadline record what has happened. Advance then decides what follows, and tells the worker
// either to close the connection or when to come back.
//
// It must be ended by Close, or by Describe for a reload, since those dispose of its sockets. Its
// counts in the frontend, the pool and the backend are leases, which the destructor gives back.
class Connection {
 public:
  Connection(Context& context, Arrival&& arrival);
  // Resumes a connection in the phase in which it was described. It takes over the counts that
  // HoldBackends has made for the record.
  Connection(Context& context, ConnectionRecord record);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // The socket to which the bytes of `done` may be sent right away, or -1. It lets the worker send
  // for many connections in one system call. A caller that sends the bytes passes the result to
  // Handle as `sent`, before it tells the connection anything else.
  int Outlet(const Completion& done) const { return relay() ? relay()->Outlet(client_, done) : -1; }
  // Takes a completion of any of the connection's sockets.
  void Handle(Context& context, const Completion& done, std::optional<int> sent);
  // Whether a flow on the bulk path has bytes to read. Handle and OnDeadline can make this true.
  // The worker then calls MoveChunks when it has time, and Advance after that.
  bool expects_chunks() const { return relay() && relay()->expects_chunks(); }
  // Returns how many bytes it read.
  size_t MoveChunks(Context& context) {
    return relay() ? relay()->MoveChunks(context, client_) : 0;
  }
  // To be called when a deadline has come, before Advance.
  void OnDeadline(Context& context);
  Next Advance(Context& context);
  // Whether Advance would do nothing after Handle, as is the case for most messages.
  bool steady() const { return relay() && relay()->steady(client_); }

  // Whether bytes may be on their way to a peer. If so, the worker calls CheckDelivery every
  // Relay::kDeliveryCheckPeriod, which returns a reason to close if a peer's host has vanished.
  bool delivering(Time now) const { return relay() && relay()->delivering(client_, now); }
  std::optional<CloseReason> CheckDelivery(Context& context) {
    return relay()->CheckDelivery(context, client_);
  }

  // Whether the connection is committed to `backend`, or has an attempt on it.
  bool Uses(const Backend& backend) const { return SocketTo(backend) >= 0; }
  // Lets go of a backend that the connection uses: a dial moves on to other backends if it can, and
  // a relay must be closed. Returns what the worker must do next, or nullopt if the connection
  // keeps the backend because an eviction spares it for now.
  std::optional<Next> Cut(Context& context, const Backend& backend, CloseReason reason);
  // Checks that a connection among the SilentClients may be displaced. If bytes from its client
  // wait to be read, the connection stops counting as silent and this returns false.
  bool ConfirmSilence(Context& context);
  void Close(Context& context, CloseReason reason);

  // When the latest unread byte arrived from a backend that the connection uses. It is kLongAgo if
  // there is none, or if the bytes are no sign of life because the client is slow.
  Time UnreadArrival(Context& context, const Backend& backend) const;
  // Whether Summarize can do without a system call for the client's address.
  bool knows_client() const { return client_.identity.address() != Address(); }
  ConnectionSummary Summarize(Context& context);

  // Takes the place of Advance before a handover. Returns whether Describe may be called.
  bool StopReceiving(Context& context);
  // Moves the connection's state and its open sockets into a record.
  ConnectionRecord Describe(Context& context);

 private:
  using Phase = std::variant<Admission, Dial, Relay>;

  // Each is null in the other phases.
  Admission* admission() { return std::get_if<Admission>(&phase_); }
  Dial* dial() { return std::get_if<Dial>(&phase_); }
  Relay* relay() { return std::get_if<Relay>(&phase_); }
  const Relay* relay() const { return std::get_if<Relay>(&phase_); }

  Phase ResumePhase(Context& context, ConnectionRecord& record);
  void HandleBeforeRelay(Context& context, const Completion& done);
  Next AdvancePhase(Context& context);
  int SocketTo(const Backend& backend) const;

  ClientSide client_;
  Phase phase_;  // Destroyed first, since its leases refer to the frontend and the pool.
};

}  // namespace apilb
