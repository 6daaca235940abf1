// How an apilb that runs with --temporary leaves its ports to the one that comes to stay.
//
// The permanent apilb first borrows the temporary one's listening sockets, and starts on those. It
// tells the temporary one to stop only once it serves. So no client is refused, and the temporary
// one serves on if the start fails, hangs or is killed at any step.
//
// The two may be in containers that share nothing but the network. So they meet on abstract Unix
// sockets, one named after the address of each frontend. A request is one byte.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "control/base/log.h"
#include "control/listen/listeners.h"
#include "control/options.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

// The temporary apilbs whose frontends a starting apilb takes over.
class Predecessors {
 public:
  // Borrows the sockets that temporary apilbs have for the frontends of `options`, and returns them
  // as Listeners::Open takes them. It waits a few seconds at most for each.
  std::multimap<std::string, Descriptor> Borrow(const Options& options);
  // Tells those that have lent a socket to stop.
  void Dismiss() const;

 private:
  std::vector<Address> borrowed_;
};

// The temporary apilb's side. While this object lives, it answers requests from root and from this
// process's user. A request to stop raises SIGTERM.
class GivingWay {
 public:
  // `log` and the sockets of `listeners` must outlive it.
  static absl::StatusOr<std::unique_ptr<GivingWay>> Start(
      const std::vector<ListenerRecord>& listeners, Log& log);
  ~GivingWay();

 private:
  struct Offer {
    Descriptor meeting_place;
    int frontend_socket = -1;
  };

  GivingWay() = default;
  void Run(Log& log) const;

  std::vector<Offer> offers_;
  std::thread thread_;
};

}  // namespace apilb
