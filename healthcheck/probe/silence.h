#pragma once

#include <chrono>

#include "dataplane/base/clock.h"
#include "healthcheck/probe/probe_memory.h"

namespace apilb {

// Measures for how long a backend has left its probes without a byte, across reloads, and knows
// when that proves nothing. It reads no clock.
class Silence {
 public:
  // Times are remembered in these steps, so that the memory of a healthy backend never changes.
  static constexpr Duration kStep = std::chrono::milliseconds(100);

  explicit Silence(const ProbeMemory& before) : before_(before) {}

  void OnAsked(Time now);
  void OnHeard();
  // A new connection got through its handshake.
  void OnHandshake(Duration took);

  // New connections stall while the kept one is answered. Should that one be lost, their silence
  // says nothing of the connections that clients hold.
  void Excuse(Stall stall) { before_.stall = stall; }
  // A connection made at `started` is overdue. If it stalls at another step than the excused one,
  // something new has happened to the backend.
  void OnStall(Stall stall, Time started);

  // Whether it began before a reload, and has been confirmed since.
  bool inherited(Time now) const;
  Duration Length(Time now) const;
  // The length, or zero while it is excused.
  Duration Proven(Time now) const;
  // A silence over `longest` is remembered as that long.
  ProbeMemory Memory(Duration longest, Time now) const;

 private:
  Duration SinceAsked(Time now) const;
  bool WaitedEnough(Time now) const;

  ProbeMemory before_;   // Its silence is what came before `since_`.
  Time since_ = kNever;  // The first probe or handshake since its last byte.
};

}  // namespace apilb
