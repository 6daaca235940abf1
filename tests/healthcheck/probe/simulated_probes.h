#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "healthcheck/probe/health.h"
#include "healthcheck/probe/probe_policy.h"
#include "healthcheck/standing/findings.h"
#include "tests/healthcheck/probe/fake_backend.h"

namespace apilb {

// A ProbePolicy between a FakeBackend and its Health, in simulated time.
class SimulatedProbes {
 protected:
  using Kind = Verdict::Kind;

  SimulatedProbes() { Reload(); }

  void Reload() {
    Descriptor socket = policy_ ? policy_->TakeSocket() : Descriptor();
    policy_.emplace(context_, Address(), reports_, health_.snapshot(), std::move(socket));
  }

  // Wakes the policy only when it asks to be, and returns the verdicts that bear on the state.
  std::vector<Verdict> Pass(Duration span) {
    const Time end = now_ + span;
    std::vector<Verdict> verdicts;
    while (true) {
      const Time next = policy_->Advance(now_);
      backend_.ServeDetached();
      for (const ProbeReport& report : std::exchange(reports_, {})) {
        health_.OnProbe(report.verdict, options_, true, now_);
        findings_.OnProbe(report.verdict, options_, now_);
        findings_.ForgetStale(health_.state(), options_.mode, context_.server_names);
        longest_silence_ = std::max(longest_silence_, known().silence);
        if (report.verdict.kind < Kind::kFreshPassed) verdicts.push_back(report.verdict);
      }
      // The Judge asks for fresh checks until the debt is paid.
      if (findings_.checks.debt > 0) policy_->RequestFreshCheck(now_);
      now_ = std::min(next, end);
      if (next > end) return verdicts;
    }
  }
  void PassWithReloads(Duration span, Duration period) {
    for (; span > Duration::zero(); span -= period) {
      Reload();
      Pass(std::min(span, period));
    }
  }

  const Health::Snapshot& known() const { return health_.snapshot(); }
  std::string fresh_failure() const {
    return findings_.checks.failing ? findings_.checks.failure : "";
  }
  bool ever_evictable() const { return longest_silence_ >= options_.evict_after; }
  static int Count(const std::vector<Verdict>& verdicts, Kind kind) {
    return static_cast<int>(std::ranges::count(verdicts, kind, &Verdict::kind));
  }

  Time now_{};
  FakeBackend backend_{now_};
  CheckOptions options_;
  std::shared_ptr<const Credentials> credentials_ = std::make_shared<Credentials>();
  const CurrentCredentials current_ = [this] { return credentials_; };
  int warnings_ = 0;
  const Warn warn_ = [this](const std::string&) { ++warnings_; };
  std::minstd_rand random_;
  ProbeContext context_{backend_.opener(), options_, current_, warn_, random_};
  std::vector<ProbeReport> reports_;
  Health health_{now_};
  Findings findings_;
  Duration longest_silence_{};
  std::optional<ProbePolicy> policy_;
};

}  // namespace apilb
