#pragma once

#include <chrono>
#include <optional>

#include "dataplane/connection/context.h"
#include "dataplane/connection/flow.h"
#include "dataplane/connection/peer.h"
#include "dataplane/shared/reasons.h"

namespace apilb {

// The one place that decides when a committed connection is over. It is a view of that connection,
// made for one decision, and closes nothing itself.
class ClosingRules {
 public:
  // How long a client may stay silent once it has every byte and the backend's FIN. Also how long a
  // backend has to read the last bytes of a client that has failed.
  static constexpr Duration kLinger = std::chrono::seconds(30);

  // A peer whose host has acknowledged nothing for this long has vanished. Keepalive takes about as
  // long to find that, but does not run while bytes are on their way.
  static constexpr Duration kVanishedAfter = std::chrono::seconds(100);

  // Either the connection is over and must be closed, or it must be looked at by the deadline.
  struct Next {
    Time deadline = kNever;
    std::optional<CloseReason> close;
  };

  struct Parts {
    const Peer& client;
    const Peer& backend;
    const Flow& to_backend;
    const Flow& to_client;
  };

  // `active_at` is when a byte last moved. The rules advance it while bytes are owed, so that no
  // timer runs meanwhile.
  ClosingRules(Context& context, Parts parts, Time& active_at)
      : context_(context), parts_(parts), active_at_(active_at) {}

  // What follows from FINs and failures.
  Next Apply();
  // Adds --idle-timeout, which also holds during the dial, to what another rule has decided.
  Next ApplyIdleTimeout(Next next);
  // Asks the kernel whether a peer has vanished. The deadline is kNever if nothing is on its way.
  Next ApplyDeliveryTimeout() const;
  // Whether the client has yet to get bytes that the backend sent.
  bool SparesFromEviction() const;

 private:
  Next AfterBothFins() const;
  Next AfterBackendFin();
  Next CloseOnceDelivered(const Peer& reader, size_t fins, CloseReason reason) const;
  bool Owes(const Peer& peer) const;

  Context& context_;
  const Parts parts_;
  Time& active_at_;
};

}  // namespace apilb
