#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "dataplane/connection/client_side.h"
#include "dataplane/connection/closing_rules.h"
#include "dataplane/connection/context.h"
#include "dataplane/connection/opening.h"
#include "dataplane/shared/connection_record.h"
#include "dataplane/shared/lease.h"

namespace apilb {

// The first phase of a connection: it finds the client's pool and takes a place there. Most clients
// pass through it at once, before they have sent a byte. A client waits in this phase:
//
// - behind a proxy, until the PROXY header has come and the address in it has passed the rules;
// - on a frontend that routes by name, until the ClientHello has named a pool;
// - while it has sent nothing and its pool already has as many silent clients as it takes.
//
// --hello-timeout bounds the first two waits. The third has no deadline of its own: it ends when
// the client has sent a whole first message or ended its input, or when the pool has room for it.
// Until then the client can be displaced, and --idle-timeout applies if it is set.
//
// No backend is involved yet. The Connection owns it, and only the worker's thread uses it.
class Admission {
 public:
  Admission(Context& context, ClientSide& client);
  // Resumes after a handover. The client is checked again, since the rules may have changed.
  Admission(Context& context, ClientSide& client, ConnectionRecord& record);

  void OnClientInput(const Completion& done);
  // Returns nullopt when admission is over and the client has a place in a pool. The caller then
  // starts a Dial with TakeOpening. Otherwise the result says to close the connection, or when to
  // call again.
  std::optional<Next> Advance(Context& context);

  Opening& opening() { return *opening_; }
  std::unique_ptr<Opening> TakeOpening() { return std::move(opening_); }

 private:
  // Each of these returns nullopt when its step has succeeded, and otherwise the result for
  // Advance.
  std::optional<Next> ReadHeader(Context& context);
  std::optional<Next> EnterNamedPool(Context& context);
  std::optional<Next> EnterFrontendsPool(Context& context);
  // `share` is the most clients of this frontend that the pool may hold. It is unlimited unless the
  // frontend routes by name among several pools. Then it is the number of the frontend's places
  // that no pool holds yet, but at least an even share of half of all the frontend's places.
  std::optional<Next> Enter(Context& context, SharedPool& pool, uint32_t share);
  // Keeps reading the client until `deadline`.
  Next Wait(Context& context, Time deadline);

  ClientSide& client_;
  std::unique_ptr<Opening> opening_;
  CountLease awaits_route_;  // In Frontend::waiting. Empty unless the frontend routes by name.
  std::optional<CloseReason> refusal_;  // From the check after a handover.
};

}  // namespace apilb
