#include "healthcheck/probe/fresh_check.h"

#include <algorithm>
#include <random>
#include <string>
#include <utility>

#include "healthcheck/probe/pace.h"
#include "healthcheck/probe/verdict.h"

namespace apilb {

void FreshCheck::StartSoon(Time now) {
  requested_ = true;
  next_ = std::min(next_, std::max(now, last_started_ + GapInTrouble(context_.options)));
}

Time FreshCheck::StartIfDue(Time now) {
  const CheckOptions& options = context_.options;
  if (next_ == kNever) next_ = now + (resumed_ ? Gap(0, 1) : Gap(1, kLongestGap));
  // With a short interval, a check that is merely still under way must not cause more to be
  // started.
  if (busy() && !attempts_.back().failure) next_ = std::max(next_, attempts_.back().counts_from);
  if (now < next_) return next_;
  // The next check does not wait for this one to time out, or reaching --check-fall would take that
  // much longer.
  next_ = now + GapInTrouble(options);
  requested_ = false;
  if (attempts_.size() == kMaxUnderWay) return next_;
  auto channel = context_.open(backend_, options.mode, context_.credentials());
  channel->SendLargeRequest();
  attempts_.push_back({.channel = std::move(channel),
                       .started = now,
                       .counts_from = now + options.connect_timeout / 2});
  last_started_ = now;
  AskByName();
  return next_;
}

// These certificates need not come from the cluster's CA, so nothing is verified and no credentials
// are sent. A handshake that has not ended by the next check is given up.
void FreshCheck::AskByName() {
  by_name_.clear();
  if (context_.options.mode != CheckMode::kHttps) return;
  for (const std::string& name : context_.server_names) {
    if (name == context_.credentials()->server_name) continue;
    by_name_[name] = context_.open(backend_, CheckMode::kHttps,
                                   std::make_shared<Credentials>(Credentials{.server_name = name}));
    by_name_[name]->Handshake();
  }
}

std::optional<FreshCheck::Result> FreshCheck::TakeResult(Time answered, Time now) {
  using Kind = Outcome::Kind;
  const CheckOptions& options = context_.options;
  for (auto attempt = attempts_.begin(); attempt != attempts_.end();) {
    if (SeenCertificate seen = attempt->channel->TakeCertificate(); seen.seen()) {
      certificates_[""] = std::move(seen);
    }
    const Duration age = now - attempt->started;
    attempt->connected_early |= age < options.connect_timeout / 2 && attempt->channel->connected();
    if (std::optional<Outcome> outcome = attempt->channel->TakeOutcome()) {
      if (outcome->kind == Kind::kAnswered && !requested_) {
        next_ = now + Gap(kShortestGap, kLongestGap);
      }
      if (outcome->kind == Kind::kAnswered || outcome->kind == Kind::kRefused ||
          outcome->kind == Kind::kUntrusted) {
        attempts_.erase(attempts_.begin(), attempt + 1);  // Older checks no longer matter.
        return Result{.outcome = *std::move(outcome), .took = age};
      }
      if (outcome->kind == Kind::kOwnTrouble) {
        attempt = attempts_.erase(attempt);
        continue;
      }
      attempt->failure = std::move(outcome);
      attempt->counts_from = now;
    }
    if ((attempt->failure || age >= options.connect_timeout) && answered >= attempt->counts_from) {
      Result result = Failure(*attempt);
      attempts_.erase(attempt);
      StartSoon(now);
      return result;
    }
    const bool given_up = age >= options.connect_timeout + kWaitForProbe;
    attempt = given_up ? attempts_.erase(attempt) : attempt + 1;
  }
  return std::nullopt;
}

bool FreshCheck::NeedsProbe(Time last_probe, Time now) const {
  return std::ranges::any_of(attempts_, [&](const Attempt& attempt) {
    return now - attempt.started >= context_.options.connect_timeout &&
           last_probe < attempt.counts_from;
  });
}

std::map<std::string, SeenCertificate> FreshCheck::TakeCertificates() {
  std::erase_if(by_name_, [this](const auto& entry) {
    if (SeenCertificate seen = entry.second->TakeCertificate(); seen.seen()) {
      certificates_[entry.first] = std::move(seen);
    }
    return entry.second->TakeOutcome().has_value();
  });
  return std::exchange(certificates_, {});
}

FreshCheck::Result FreshCheck::Failure(const Attempt& attempt) const {
  using Kind = Outcome::Kind;
  const auto failed = [](Kind kind, Stall stall, const std::string& cause) {
    return Result{.outcome = {.kind = kind, .cause = AsReason(cause)}, .stall = stall};
  };
  if (attempt.failure) {
    const Kind kind = attempt.failure->kind;
    return failed(kind, kind == Kind::kNoRoute ? Stall::kConnect : Stall::kNone,
                  "an old connection works, but new ones fail: " + attempt.failure->cause);
  }
  const std::string within = Within(context_.options.connect_timeout);
  if (attempt.connected_early) {
    return failed(Kind::kBroken, Stall::kNone,
                  "small requests are answered, but not one of 2 KB" + within +
                      "; check the MTU of the path to it");
  }
  if (attempt.channel->accepted()) {
    return failed(Kind::kHandshakeFailed, Stall::kHandshake,
                  "an old connection works, but new ones get no TLS handshake" + within +
                      "; check its load, and the MTU of the path to and from it");
  }
  return failed(Kind::kNoRoute, Stall::kConnect,
                "an old connection works, but no new one is accepted" + within +
                    "; check firewalls, connection tracking and its listen queue");
}

Duration FreshCheck::Gap(double least, double most) const {
  const double count = std::uniform_real_distribution<double>(least, most)(context_.random);
  return std::chrono::duration_cast<Duration>(context_.options.interval * count *
                                              context_.crowding);
}

}  // namespace apilb
