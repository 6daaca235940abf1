#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "dataplane/base/address.h"
#include "dataplane/shared/connection_record.h"
#include "dataplane/shared/last_places.h"
#include "dataplane/shared/reasons.h"

namespace apilb {

class Crew;
class Frontend;
class SharedPool;
struct Context;
struct ProxyHeader;

// The address at the far end of a connection, and the rules that depend on that address. Asking the
// kernel for the address costs a system call, so that is done only when a rule needs it.
//
// A Client is also the lease on its address's two counts: the one for --max-connections-per-client,
// and the one for the last places (see last_places.h). The destructor gives both back. The Acceptor
// creates it, and it then moves to the Connection.
//
// The checks that return an optional CloseReason return the reason to refuse the client, or nullopt
// if the client passes.
class Client {
 public:
  Client() = default;
  // Resumes after a handover. A client that had a pool is counted even if that exceeds today's
  // limit. For a client without a pool, call ScreenAgain.
  Client(Context& context, const ConnectionRecord& record);
  Client(Client&& other) noexcept { *this = std::move(other); }
  Client& operator=(Client&& other) noexcept;
  ~Client() {
    if (crew_ != nullptr) GiveBack();
  }

  // Checks a new connection against the frontend's allow-list and the limit for each client. A
  // trusted proxy passes unchecked, and must then send a PROXY header.
  std::optional<CloseReason> Greet(Context& context, Frontend& frontend, int socket);
  bool awaits_header() const { return origin_ == ClientOrigin::kAwaitsHeader; }
  // Makes the same checks on the address that the PROXY header names.
  std::optional<CloseReason> OnHeader(Context& context, Frontend& frontend, int socket,
                                      const ProxyHeader& header);
  // Repeats the checks for a client that had no pool at a handover.
  std::optional<CloseReason> ScreenAgain(Context& context, Frontend& frontend, int socket);
  // Whether the pool's own allow-list admits the client.
  bool MayEnter(Context& context, SharedPool& pool, int socket);
  // Applies the rule of last_places.h to a frontend or a pool with that occupancy.
  bool MayTakePlace(Context& context, Occupancy occupancy, int socket) {
    return !OnlyLastPlacesAreFree(occupancy) || MayTakeLastPlace(context, occupancy.free, socket);
  }
  // Returns false if the address holds `free` last places already. Otherwise counts the connection
  // as holding one. A connection counts once, even if it has a last place in its frontend, its pool
  // and its backend. It stays counted until it ends, also if the attempt on that backend fails.
  bool MayTakeLastPlace(Context& context, uint32_t free, int socket);

  // Returns the address, and asks the kernel for it if it is not known yet. The result is [::]:0 if
  // the client has reset its connection before that.
  const Address& Learn(Context& context, int socket);
  const Address& address() const { return address_; }  // [::]:0 while it is not known.
  ClientOrigin origin() const { return origin_; }
  void Describe(ConnectionRecord& record) const;

 private:
  std::optional<CloseReason> Screen(Context& context, Frontend& frontend, int socket);
  bool Count(Context& context, uint32_t limit);
  bool TakeLastPlace(Context& context, uint32_t limit);
  void GiveBack();

  Crew* crew_ = nullptr;  // The owner of the counts. Null until one of them is taken.
  Address address_;
  ClientOrigin origin_ = ClientOrigin::kSocket;
  bool counted_ = false;  // Under --max-connections-per-client.
  bool holds_last_place_ = false;
};

}  // namespace apilb
