#include "healthcheck/probe/silence.h"

#include <algorithm>

namespace apilb {

void Silence::OnAsked(Time now) { since_ = std::min(since_, now); }

void Silence::OnHeard() {
  since_ = kNever;
  before_.silence = {};
}

void Silence::OnHandshake(Duration took) {
  before_.handshake_time = took - took % kStep;
  before_.stall = Stall::kNone;
}

void Silence::OnStall(Stall stall, Time started) {
  if (before_.stall != Stall::kConnect || stall != Stall::kHandshake) return;
  before_.stall = Stall::kNone;
  before_.silence = {};
  since_ = std::max(since_, started);
}

bool Silence::inherited(Time now) const {
  return before_.silence > Duration::zero() && WaitedEnough(now);
}

Duration Silence::Length(Time now) const {
  return SinceAsked(now) + (inherited(now) ? before_.silence : Duration::zero());
}

Duration Silence::Proven(Time now) const {
  return before_.stall == Stall::kNone ? Length(now) : Duration::zero();
}

ProbeMemory Silence::Memory(Duration longest, Time now) const {
  const Duration own = WaitedEnough(now) ? SinceAsked(now) : Duration::zero();
  ProbeMemory memory = before_;
  memory.silence = std::min(before_.silence + own - own % kStep, longest);
  return memory;
}

Duration Silence::SinceAsked(Time now) const { return now - std::min(since_, now); }

// Whether this process has waited longer than the backend's handshakes take. Without this test,
// reloads in quick succession would make a live backend seem silent.
bool Silence::WaitedEnough(Time now) const {
  return SinceAsked(now) >= before_.handshake_time * 3 / 2 + kStep;
}

}  // namespace apilb
