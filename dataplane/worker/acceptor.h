#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "dataplane/connection/context.h"
#include "dataplane/shared/frontend.h"

namespace apilb {

// Resets a client that has not become a connection.
void TurnAway(Context& context, Arrival& arrival, CloseReason reason);

// Accepts the clients of all workers. It resets a client that the allow-lists or the limit for each
// client refuse, and passes the others as Arrivals to the worker with the fewest connections. If
// the frontend is full, the client goes to a worker that has a silent connection to displace (see
// SilentClients), or is reset if no worker has one.
//
// Every Worker owns an Acceptor, but only the first worker's has listeners. So the check of
// --max-connections has no races, and a second process cannot share the port by mistake, as it
// could with SO_REUSEPORT.
class Acceptor {
 public:
  void Listen(const std::vector<Listener>& listeners);
  // Clients may still arrive until accepting() is false.
  void Stop(Context& context);
  bool accepting() const;

  // Takes a kAccept completion. Returns the client if it is for this worker.
  std::optional<Arrival> Handle(Context& context, const Completion& done);
  // Submits the accepts that are due and wakes the workers that were dealt clients. Returns when it
  // is next due.
  Time Advance(Context& context);

 private:
  // The accept request of one listener.
  struct Accept {
    Listener listener;
    bool submitted = false;
    Time retry_at = kLongAgo;
  };

  uint32_t Room(Context& context, const Frontend& frontend) const;
  std::optional<Arrival> Deal(Context& context, int worker, Arrival&& arrival);

  std::vector<Accept> accepts_;
  std::vector<Frontend*> frontends_;  // The frontends of `accepts_`, each once.
  bool stopping_ = false;
  uint64_t to_wake_ = 0;  // A bit for each worker that has been given a client in this turn.
};

}  // namespace apilb
