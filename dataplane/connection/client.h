#pragma once

#include <cstdint>
#include <optional>

#include "dataplane/base/address.h"
#include "dataplane/shared/connection_record.h"
#include "dataplane/shared/last_places.h"
#include "dataplane/shared/reasons.h"

namespace apilb {

class Frontend;
class SharedPool;
struct Context;
struct ProxyHeader;

// Who is at the far end of a connection, and whether they may come in. The kernel is asked for the
// address only when something depends on it.
//
// One that has passed is counted under --max-connections-per-client until it leaves.
class Client {
 public:
  Client() = default;
  // One that another data plane has described. If it has a pool it passes whatever the rules say
  // now, and otherwise it is to be screened again.
  Client(Context& context, const ConnectionRecord& record);

  // The first step for a new connection. A proxy passes, and must then send its header.
  std::optional<CloseReason> Greet(Context& context, Frontend& frontend, int socket);
  bool awaits_header() const { return origin_ == ClientOrigin::kAwaitsHeader; }
  std::optional<CloseReason> OnHeader(Context& context, Frontend& frontend, int socket,
                                      const ProxyHeader& header);
  // Greet or OnHeader, for one that had no pool at a handover.
  std::optional<CloseReason> ScreenAgain(Context& context, Frontend& frontend, int socket);
  bool MayEnter(Context& context, SharedPool& pool, int socket);
  // Whether it may have a place in a frontend or a pool that is so full; see last_places.h.
  bool MayTakePlace(Context& context, Occupancy occupancy, int socket);
  bool holds_last_place() const { return holds_last_place_; }
  void Leave(Context& context);

  // Asks the kernel if need be. It gives [::]:0 for a client that has reset its connection.
  const Address& Learn(Context& context, int socket);
  const Address& address() const { return address_; }  // As far as it is known.
  ClientOrigin origin() const { return origin_; }

 private:
  std::optional<CloseReason> Screen(Context& context, Frontend& frontend, int socket);
  bool Count(Context& context, uint32_t limit);
  bool TakeLastPlace(Context& context, uint32_t limit);

  Address address_;
  ClientOrigin origin_ = ClientOrigin::kSocket;
  bool counted_ = false;
  bool holds_last_place_ = false;
};

}  // namespace apilb
