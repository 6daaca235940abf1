// What both engines record of a socket's requests.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/kernel/kernel.h"

namespace apilb {

// The requests that have been submitted on a socket and have not ended. Each engine derives its
// Watch from this.
struct PendingRequests {
  uint32_t owner = 0;
  Request input = Request::kReceive;
  bool wants_input : 1 = false;
  bool wants_room : 1 = false;
  bool cancelled : 1 = false;  // Kernel::Cancel has been called for the input request.
};

// An engine's table of per-socket state, indexed by descriptor.
template <typename Watch>
class Watches {
 public:
  // Returns the entry of a socket that has been passed to Of or Record before.
  Watch& operator[](int socket) { return watches_[socket]; }
  // Returns a socket's entry, and grows the table if needed, which invalidates references to other
  // entries.
  Watch& Of(int socket) {
    if (socket >= std::ssize(watches_)) watches_.resize(socket + 1);
    return watches_[socket];
  }

  // Notes a call of Kernel::Submit, and returns the socket's entry.
  Watch& Record(Request request, int socket, uint32_t owner) {
    Watch& watch = Of(socket);
    watch.owner = owner;
    if (request == Request::kWritable) {
      watch.wants_room = true;
    } else {
      watch.wants_input = true;
      watch.input = request;
    }
    return watch;
  }

 private:
  std::vector<Watch> watches_;
};

}  // namespace apilb
