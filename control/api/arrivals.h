#pragma once

#include <cstddef>
#include <list>
#include <utility>
#include <vector>

#include "dataplane/base/clock.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

// Holds an HTTP server's new connections until their first bytes show where the request begins.
//
// A balancer that sends the PROXY protocol may put a header before its health checks too. Such a
// header is skipped whoever sends it, because nothing here believes the addresses in it.
class Arrivals {
 public:
  // A connection is closed if it has not begun its request within `patience`.
  explicit Arrivals(Duration patience) : patience_(patience) {}

  // `socket` must not block.
  void Add(Descriptor socket, Time now) { waiting_.push_back({std::move(socket), now}); }
  // Returns the connections whose next byte belongs to HTTP, and closes those that are overdue.
  std::vector<Descriptor> TakeReady(Time now);
  // Closes the oldest connections, up to `most`, but none that came after `before`.
  void DropOldest(size_t most, Time before);

  size_t size() const { return waiting_.size(); }
  // TakeReady is due when one of these is readable, or at the latest at NextTurn.
  std::vector<int> sockets() const;
  Time NextTurn(Time now) const;

 private:
  struct Arrival {
    Descriptor socket;
    Time since;
    // A part of a header has come. The socket stays readable, so it is looked at on a timer.
    bool partial = false;
  };

  // Returns false while more bytes are needed.
  static bool SkipProxyHeader(Arrival& arrival);

  const Duration patience_;
  std::list<Arrival> waiting_;  // Oldest first.
};

}  // namespace apilb
