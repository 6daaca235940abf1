#pragma once

#include <utility>

#include "dataplane/base/clock.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

// The socket of a probe's connection whose TLS state is lost, as it is in a reload. No request can
// be sent on it, but it can still show once whether the backend's process runs: a server closes a
// connection that its client has shut down, and the kernel of a frozen server does not.
//
// That tells a backend that stalls only new connections, and whose clients are well, from one that
// is dead. A Probe owns this object and uses it on the probe thread. No call blocks.
class OldConnection {
 public:
  OldConnection() = default;
  // An earlier owner of `socket` may have asked already.
  explicit OldConnection(Descriptor socket);

  bool open() const { return socket_.valid(); }
  // When Ask was first called, or kNever. It is kLongAgo if an earlier owner asked.
  Time asked_at() const { return asked_at_; }

  // Shuts down apilb's side of the connection, unless that has been done.
  void Ask(Time now);
  // Returns true, once, if the backend has ended the connection after it was asked. A connection
  // that has ended in any way is no longer open().
  bool TakeAnswer();
  Descriptor Release() { return std::move(socket_); }

 private:
  Descriptor socket_;
  Time asked_at_ = kNever;
};

}  // namespace apilb
