#include "healthcheck/probe_policy.h"

#include <algorithm>
#include <utility>

#include "absl/time/time.h"

namespace apilb {
namespace {

std::string Within(Duration limit) {
  return " within " + absl::FormatDuration(absl::FromChrono(limit));
}

}  // namespace

void ProbePolicy::Suspect(Time now) {
  suspect_ = true;
  if (probe_.busy() || now < last_extra_probe_ + context_.options.interval) return;
  last_extra_probe_ = now;
  next_probe_ = now;
}

Time ProbePolicy::Advance(Time now) {
  FollowProbe(now);
  FollowHandshakes(now);

  // Eviction waits for this report, so it must not wait for the next handshake to time out.
  const Duration evict_after = context_.options.evict_after;
  if (!unreachable_reason_.empty() && reported_silence_ < evict_after &&
      silent_since_ <= now - evict_after) {
    ReportUnreachable(unreachable_reason_, now);
  }

  if (!probe_.busy() && now >= next_probe_) StartProbe(now);
  if (now >= next_handshake_) StartHandshake(now);
  if (probe_.busy()) return now + kTick;
  return next_handshake_ == kNever ? next_probe_ : std::min(next_probe_, now + kTick);
}

void ProbePolicy::StartProbe(Time now) {
  if (std::exchange(suspect_, false)) probe_.Disconnect();
  probe_.Start();
  probe_started_ = now;
  probe_overdue_ = false;
  silent_since_ = std::min(silent_since_, now);
  next_handshake_ = std::min(next_handshake_, now + kLateAfter);
}

void ProbePolicy::FollowProbe(Time now) {
  if (const auto outcome = probe_.TakeOutcome()) return FinishProbe(*outcome, now);
  if (!probe_.busy()) return;
  if (probe_.TakeProgress()) OnSignOfLife();

  const CheckOptions& options = context_.options;
  const Duration age = now - probe_started_;
  if (probe_.connected()) {
    // From here on only the handshakes decide whether the backend is unreachable, even if the probe
    // has to reconnect.
    probe_overdue_ = true;
    if (age < options.timeout) return;
    if (unreachable_reason_.empty()) {
      Report({.kind = Verdict::Kind::kLate, .reason = "no answer" + Within(options.timeout)});
    }
  } else {
    if (age >= options.connect_timeout && !std::exchange(probe_overdue_, true)) OnOverdue(now);
    if (age < Patience()) return;
  }
  probe_.Disconnect();
  ScheduleProbe(now);
}

void ProbePolicy::FinishProbe(const Outcome& outcome, Time now) {
  ScheduleProbe(now);
  if (outcome.kind != Outcome::Kind::kNoRoute) {
    handshakes_.clear();
    next_handshake_ = kNever;
  }
  if (outcome.kind != Outcome::Kind::kAnswered) return OnFailure(outcome, now);
  in_trouble_ = false;
  silent_since_ = kNever;
  Report(context_.options.mode == CheckMode::kTcp ? Verdict{.kind = Verdict::Kind::kReady}
                                                  : JudgeAnswer(outcome.status, outcome.body),
         now - probe_started_);
}

void ProbePolicy::ScheduleProbe(Time now) {
  // All backends are probed at the same moments. That saves wake-ups, and when apilb's own network
  // fails they all go silent together, so that none is evicted for another that only seems ready.
  const Duration interval = context_.options.interval;
  next_probe_ = now - now.time_since_epoch() % interval + interval;
}

void ProbePolicy::StartHandshake(Time now) {
  // At the limit the newest makes room, since a very slow backend answers the oldest first.
  if (handshakes_.size() == kMaxHandshakes) handshakes_.pop_back();
  // Any byte shows that the backend is alive, so this verifies nothing and sends no credentials.
  auto anonymous = std::make_shared<Credentials>(
      Credentials{.server_name = context_.credentials()->server_name});
  auto channel = context_.open(backend_, context_.options.mode, std::move(anonymous));
  channel->Handshake();
  handshakes_.push_back({.channel = std::move(channel), .started = now});
  silent_since_ = std::min(silent_since_, now);
  next_handshake_ = now + kLateAfter;
}

void ProbePolicy::FollowHandshakes(Time now) {
  // Newest first: what it finds makes the older ones moot.
  for (size_t i = handshakes_.size(); i-- > 0;) {
    Handshake& handshake = handshakes_[i];
    const std::optional<Outcome> outcome = handshake.channel->TakeOutcome();
    const Duration age = now - handshake.started;
    if (!outcome) {
      if (handshake.channel->TakeProgress()) OnSignOfLife();
      if (age >= context_.options.connect_timeout && !std::exchange(handshake.overdue, true)) {
        OnOverdue(now);
      }
      if (age < Patience()) continue;
    } else if (outcome->kind == Outcome::Kind::kAnswered) {
      return OnHandshakeWorked(handshake.overdue, now);
    } else {
      OnFailure(*outcome, now);
    }
    handshakes_.erase(handshakes_.begin() + static_cast<ptrdiff_t>(i));
  }
}

void ProbePolicy::OnHandshakeWorked(bool overdue, Time now) {
  handshakes_.clear();
  OnSignOfLife();
  const bool is_back = !overdue && !unreachable_reason_.empty();
  if (is_back) {
    unreachable_reason_.clear();
  } else {
    Report({.kind = Verdict::Kind::kLate,
            .reason = "handshakes work, but the answer is over 1s late"});
  }
  // TCP has backed off on the probe's lost packets, and may not send them again for many seconds.
  if (is_back || (!overdue && probe_.busy() && !probe_.connected())) {
    probe_.Disconnect();
    next_probe_ = now;
    next_handshake_ = kNever;
  }
}

// How long a handshake stays open. A byte that comes after it is overdue still stops an eviction.
Duration ProbePolicy::Patience() const {
  return context_.options.connect_timeout + context_.options.evict_after;
}

void ProbePolicy::OnFailure(const Outcome& outcome, Time now) {
  using Kind = Outcome::Kind;
  // A reset shows a live host, whose kernel ends dead connections by itself. And a backend that we
  // could not ask has not been silent.
  if (outcome.kind != Kind::kNoRoute) OnSignOfLife();
  switch (outcome.kind) {
    case Kind::kRefused:
      return Report({.kind = Verdict::Kind::kRefused, .reason = outcome.cause});
    case Kind::kUntrusted:
      return Report({.kind = Verdict::Kind::kUntrusted, .reason = outcome.cause});
    case Kind::kBroken:
      return Report({.kind = Verdict::Kind::kUnready, .reason = outcome.cause});
    case Kind::kNoRoute:
    case Kind::kHandshakeFailed:
      return ReportUnreachable(outcome.cause, now);
    case Kind::kOwnTrouble:
      if (std::exchange(in_trouble_, true)) return;
      return context_.warn("cannot probe " + backend_.ToString() +
                           ", which keeps its health: " + outcome.cause);
    case Kind::kAnswered:
      return;
  }
}

void ProbePolicy::OnOverdue(Time now) {
  const CheckOptions& options = context_.options;
  const char* missing = options.mode == CheckMode::kHttps  ? "no TLS handshake"
                        : options.mode == CheckMode::kHttp ? "no sign of life"
                                                           : "no connection";
  ReportUnreachable(missing + Within(options.connect_timeout), now);
}

void ProbePolicy::OnSignOfLife() {
  silent_since_ = kNever;
  if (reported_silence_ > Duration::zero()) Report({.kind = Verdict::Kind::kSignOfLife});
}

void ProbePolicy::ReportUnreachable(std::string reason, Time now) {
  Report({.kind = Verdict::Kind::kUnreachable,
          .reason = std::move(reason),
          .silence = now - std::min(silent_since_, now)});
}

void ProbePolicy::Report(Verdict verdict, std::optional<Duration> latency) {
  in_trouble_ = false;
  reported_silence_ = verdict.silence;
  if (verdict.kind != Verdict::Kind::kSignOfLife) {
    unreachable_reason_ = verdict.kind == Verdict::Kind::kUnreachable ? verdict.reason : "";
  }
  reports_.push_back({.backend = backend_, .verdict = std::move(verdict), .latency = latency});
}

}  // namespace apilb
