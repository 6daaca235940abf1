#pragma once

#include <chrono>
#include <optional>

#include "dataplane/connection/context.h"
#include "dataplane/connection/flow.h"
#include "dataplane/connection/peer.h"
#include "dataplane/shared/reasons.h"

namespace apilb {

// What a connection needs from its worker: to be closed for the reason in `close`, or else to be
// advanced again by the deadline.
struct Next {
  Time deadline = kNever;
  std::optional<CloseReason> close;
};

// Decides when a relaying connection is over. A Relay makes one for a single decision. It only
// refers to the relay's peers and flows, and closes nothing itself.
class ClosingRules {
 public:
  // How long a client may stay silent once it has every byte and the backend's FIN. Also how long a
  // backend has to read the last bytes of a client that has failed.
  static constexpr Duration kLinger = std::chrono::seconds(30);

  // A peer whose host has acknowledged nothing for this long has vanished. Keepalive takes about as
  // long to find that, but does not run while bytes are on their way.
  static constexpr Duration kVanishedAfter = std::chrono::seconds(100);

  struct Parts {
    const Peer& client;
    const Peer& backend;
    const Flow& to_backend;
    const Flow& to_client;
  };

  // `active_at` is when a byte last moved. The rules move it forward while a peer has yet to
  // receive bytes, so that no timeout runs against a slow reader.
  ClosingRules(Context& context, Parts parts, Time& active_at)
      : context_(context), parts_(parts), active_at_(active_at) {}

  // Decides what follows from the peers' FINs and failures. When one peer fails, the other first
  // gets the bytes that were already sent to it.
  Next Apply();
  // Adds --idle-timeout to what another rule has decided. This rule holds in every phase.
  static Next ApplyIdleTimeout(Context& context, const Peer& client, Time& active_at, Next next);
  // Asks the kernel whether a peer has vanished. The deadline is kNever if nothing is on its way.
  Next ApplyDeliveryTimeout() const;
  // Whether the client has yet to get bytes that the backend sent.
  bool SparesFromEviction() const;

 private:
  Next AfterBothFins() const;
  Next AfterBackendFin();
  Next CloseOnceDelivered(const Peer& reader, size_t fins, CloseReason reason) const;

  Context& context_;
  const Parts parts_;
  Time& active_at_;
};

}  // namespace apilb
