#pragma once

#include <chrono>

#include "dataplane/base/clock.h"
#include "healthcheck/probe/probe_memory.h"

namespace apilb {

// Measures how long a backend has sent no byte to any probe, also across reloads. Eviction is based
// on this time. A silence is "excused" when only new connections are known to hang: it then does
// not prove that the connections of existing clients are dead.
//
// A ProbePolicy owns this object. It reads no clock.
class Silence {
 public:
  // Remembered times are rounded down to this, so that a healthy backend's ProbeMemory stays the
  // same and need not be reported again.
  static constexpr Duration kStep = std::chrono::milliseconds(100);

  explicit Silence(const ProbeMemory& before) : before_(before) {}

  // A probe or a handshake has started. The silence begins now, unless it has already begun.
  void OnAsked(Time now);
  // The backend has sent a byte, which ends the silence.
  void OnHeard();
  // A new connection got through its handshake.
  void OnHandshake(Duration took);

  // Records that new connections hang at `stall` while an older one is answered, which excuses any
  // silence that follows. Stall::kNone withdraws the excuse.
  void Excuse(Stall stall) { before_.stall = stall; }
  // A connection that was opened at `started` has timed out. If connects were excused and now a
  // handshake hangs, the backend has a new fault: the excuse ends, and the silence is counted from
  // `started`. The reverse is no new fault, since handshakes that hang fill the listen queue.
  void OnStall(Stall stall, Time started);

  bool running() const { return since_ != kNever; }
  // Whether the silence began before a reload, and this process has since waited long enough to
  // confirm it.
  bool inherited(Time now) const;
  Duration Length(Time now) const;
  // The same as Length, but zero while the silence is excused.
  Duration Proven(Time now) const;
  // What to hand over in a reload. The silence in it is capped at `longest`.
  ProbeMemory Memory(Duration longest, Time now) const;

 private:
  Duration SinceAsked(Time now) const;
  bool WaitedEnough(Time now) const;

  ProbeMemory before_;   // Its `silence` is the part from before the last reload.
  Time since_ = kNever;  // When the first probe or handshake since the backend's last byte started.
};

}  // namespace apilb
