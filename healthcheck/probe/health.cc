#include "healthcheck/probe/health.h"

#include <algorithm>

namespace apilb {

std::optional<HealthState> HealthStateNamed(std::string_view name) {
  const auto* found = std::find(kHealthStateNames.begin(), kHealthStateNames.end(), name);
  if (found == kHealthStateNames.end()) return std::nullopt;
  return static_cast<HealthState>(found - kHealthStateNames.begin());
}

int Rank(HealthState state) {
  switch (state) {
    case HealthState::kReady:
      return 1;
    case HealthState::kUnknown:
    case HealthState::kUnauthorized:
      return 2;
    case HealthState::kUnready:
      return 3;
    case HealthState::kStopping:
    case HealthState::kRefused:
    case HealthState::kUnreachable:
      return 4;
    case HealthState::kUntrusted:
      return 5;
    case HealthState::kUnresolved:
      break;
  }
  return kNoRank;
}

bool Health::OnProbe(const Verdict& verdict, const CheckOptions& options, bool ever_admitted,
                     Time now) {
  using Kind = Verdict::Kind;
  const HealthState before = state();
  if (verdict.kind == Kind::kNote) {
    known_.memory = verdict.memory;
    known_.noted_at = now;
  } else if (verdict.kind <= Kind::kSignOfLife) {
    Apply(verdict, options, ever_admitted, now);
  }
  if (state() == before) return false;
  known_.since = now;
  return true;
}

void Health::Apply(const Verdict& verdict, const CheckOptions& options, bool ever_admitted,
                   Time now) {
  using Kind = Verdict::Kind;
  const HealthState before = known_.state;
  known_.probed_at = now;
  known_.silence = verdict.silence;
  if (verdict.kind != Kind::kSignOfLife) known_.stall = verdict.stall;
  if (rank() == Rank(HealthState::kUntrusted) && verdict.distrust.empty())
    known_.recovered_at = now;
  known_.distrust = verdict.distrust;
  known_.certificate_invalid = verdict.certificate_invalid;
  if (verdict.kind != Kind::kLate && verdict.kind != Kind::kUnreachable) answered_at_ = now;
  // Without etcd every answer is late, so lateness says nothing new about etcd.
  const bool answer_pending = verdict.kind == Kind::kLate || verdict.kind == Kind::kSignOfLife;
  if (!answer_pending) known_.etcd_failed = verdict.etcd_failed;

  switch (verdict.kind) {
    case Kind::kReady:
      Pass(options.mode == CheckMode::kNone ? 1 : options.rise, now);
      break;
    case Kind::kForbidden:
      if (ever_admitted) {
        Fail("answered 403, as an apiserver does until it has loaded RBAC", options.fall, now);
        break;
      }
      [[fallthrough]];
    case Kind::kUnauthorized:
      Enter(HealthState::kUnauthorized, verdict.reason, now);
      break;
    case Kind::kUnready:
      Fail(verdict.reason, options.fall, now);
      break;
    case Kind::kLate:
      // What the last answer said is more telling than that the next one is late.
      if (before == HealthState::kStopping) break;
      Fail(before == HealthState::kUnready && known_.reason.starts_with(kFailedChecks)
               ? known_.reason
               : verdict.reason,
           options.fall, now);
      break;
    case Kind::kStopping:
      Enter(HealthState::kStopping, verdict.reason, now);
      break;
    case Kind::kRefused:
      Enter(HealthState::kRefused, verdict.reason, now);
      break;
    case Kind::kUnreachable:
      Enter(HealthState::kUnreachable, verdict.reason, now);
      break;
    case Kind::kSignOfLife:
    case Kind::kFreshPassed:
    case Kind::kFreshFailed:
    case Kind::kCertificate:
    case Kind::kNote:
      break;
  }
}

void Health::Pass(int rise, Time now) {
  known_.failures = 0;
  const bool has_failed =
      known_.state != HealthState::kReady && known_.state != HealthState::kUnknown;
  if (has_failed && known_.passes < rise - 1) {
    ++known_.passes;
  } else {
    Enter(HealthState::kReady, "", now);
  }
}

void Health::Fail(std::string_view reason, int fall, Time now) {
  known_.passes = 0;
  // --check-fall protects a backend that is in service from one bad answer. A backend in any other
  // state becomes unready at once.
  if (IsInService(known_.state) && known_.failures < fall - 1) {
    ++known_.failures;
  } else {
    Enter(HealthState::kUnready, reason, now);
  }
}

void Health::Enter(HealthState state, std::string_view reason, Time now) {
  const int failed = Rank(HealthState::kUnready);
  if (Rank(known_.state) >= failed && Rank(state) < failed) known_.recovered_at = now;
  known_.has_served = has_served() || IsInService(state);
  known_.state = state;
  known_.reason = reason;
  known_.passes = 0;
  known_.failures = 0;
}

}  // namespace apilb
