#pragma once

#include <gtest/gtest.h>

#include <chrono>

#include "healthcheck/probe/health.h"

namespace apilb {

// A backend's health under a clock that a test moves: each verdict takes a second.
struct ProbedBackend {
  using Kind = Verdict::Kind;

  HealthState Hear(const Verdict& verdict) {
    now += std::chrono::seconds(1);
    const HealthState before = health.state();
    const bool changed = health.OnProbe(verdict, options, ever_admitted, now);
    EXPECT_EQ(changed, health.state() != before);
    return health.state();
  }
  HealthState Hear(Kind kind) { return Hear({.kind = kind, .reason = "as the test says"}); }
  HealthState HearNoEtcd() { return Hear(JudgeAnswer(500, "[-]etcd failed")); }

  CheckOptions options;
  bool ever_admitted = false;
  Time now{std::chrono::hours(1)};
  Health health{now};
};

}  // namespace apilb
