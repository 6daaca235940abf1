#pragma once

#include <chrono>
#include <cstddef>
#include <vector>

#include "control/listen/listeners.h"
#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "dataplane/worker/data_plane.h"

namespace apilb {

// Gets rid of the clients of virtual addresses that are about to move, while a reset can still
// reach them, and in such a way that no new client fails:
//  - The listeners ignore SYNs for those addresses. A client sends its SYN again after a second,
//    and by then the next holder gets it.
//  - Each connection is reset once it is kTimeToFinish old, so that one which has just been opened
//    can finish its handshake and a short request.
//
// Connections to the machine's other addresses are left alone. VirtualIp owns this object. The
// caller must be the control thread or hold its lock.
class Departure {
 public:
  static constexpr Duration kTimeToFinish = std::chrono::milliseconds(600);

  // `listeners` and `data_plane` must outlive it. The addresses' ports are ignored.
  Departure(std::vector<Address> addresses, const Listeners& listeners, DataPlane& data_plane);

  // Begins or continues a departure. Returns when to call again, or kNever if no client is left.
  Time Advance(Time now);
  // Lets SYNs through again. That also undoes a departure of the process before a reload.
  void End();
  bool begun() const { return begun_at_ != kNever; }
  // Resets all connections to the addresses now, however young.
  void CloseAll() { Close(kNever); }

 private:
  size_t Close(Time accepted_by);

  const std::vector<Address> addresses_;
  const Listeners& listeners_;
  DataPlane& data_plane_;
  Time begun_at_ = kNever;
};

}  // namespace apilb
