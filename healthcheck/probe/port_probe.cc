#include "healthcheck/probe/port_probe.h"

#include <algorithm>
#include <optional>

namespace apilb {

std::unique_ptr<Channel> PortProbe::Start(Time now) {
  if (protocol_ == PortProtocol::kTls && now >= next_routine_handshake_) {
    // Handshakes cost CPU, so with very many backends only some of the probes are handshakes.
    next_routine_handshake_ = now + std::chrono::duration_cast<Duration>(context_.options.interval *
                                                                         (context_.crowding - 1));
    Doubt();
  }
  if (shakes_hands()) return StartHandshake();
  auto channel = context_.open(port_, CheckMode::kTcp, context_.credentials());
  if (protocol_ == PortProtocol::kPlain) {
    channel->Handshake();
  } else {
    channel->Knock();
  }
  return channel;
}

void PortProbe::OnOutcome(const Outcome& outcome, Time now) {
  if (outcome.kind == Outcome::Kind::kRefused) {
    // The next program to listen there may speak another protocol.
    protocol_ = PortProtocol::kUnknown;
    survey_.reset();
    next_survey_ = kLongAgo;
    pause_ = kFirstPause;
  }
  if (outcome.kind != Outcome::Kind::kAnswered) return;
  if (outcome.protocol != PortProtocol::kUnknown) {
    protocol_ = outcome.protocol;
    in_doubt_ = false;
    return;
  }
  // A server may refuse handshakes only for a while, as when it has yet to load its certificate.
  const bool unsettled =
      protocol_ == PortProtocol::kUnknown || protocol_ == PortProtocol::kRefusingTls;
  if (unsettled && !survey_ && now >= next_survey_) {
    survey_ = StartHandshake();
    survey_started_ = now;
  }
}

bool PortProbe::FollowSurvey(Time now) {
  if (!survey_) return false;
  const std::optional<Outcome> outcome = survey_->TakeOutcome();
  // A port that stays silent may be waiting for the rest of a request in another protocol, or it
  // may be a TLS server that is still starting.
  if (!outcome &&
      (survey_->connected() || now < survey_started_ + context_.options.connect_timeout)) {
    return true;
  }
  survey_.reset();
  next_survey_ = now + pause_;
  pause_ = std::min(2 * pause_, kLongestPause);
  if (outcome) OnOutcome(*outcome, now);
  return false;
}

std::unique_ptr<Channel> PortProbe::StartHandshake() const {
  // With an address as the server name, the ClientHello has no name.
  auto channel =
      context_.open(port_, CheckMode::kHttps,
                    std::make_shared<Credentials>(Credentials{.server_name = port_.ip()}));
  channel->TryTls();
  return channel;
}

}  // namespace apilb
