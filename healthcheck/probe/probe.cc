#include "healthcheck/probe/probe.h"

#include <utility>

namespace apilb {

void Probe::Start() {
  auto current = context_.credentials();
  if (current != credentials_) {
    credentials_ = std::move(current);
    rejected_ = false;
    old_ = OldConnection(TakeSocket());
  }
  const CheckOptions& options = context_.options;
  if (!channel_) {
    channel_ = context_.open(backend_, options.mode, credentials_);
  }
  asked_ = channel_.get();
  if (options.mode == CheckMode::kTcp) {
    asked_->Handshake();
  } else {
    asked_->Get(options.path, kMaxBodySize);
  }
}

void Probe::Adopt(std::unique_ptr<Channel> started) {
  credentials_ = context_.credentials();
  channel_ = std::move(started);
  asked_ = channel_.get();
}

void Probe::Disconnect() {
  asked_ = nullptr;
  channel_.reset();
  anonymous_channel_.reset();
  kept_ = false;
}

void Probe::WatchForClose() {
  if (!busy() && kept_channel() != nullptr) kept_channel()->WatchForClose();
}

Descriptor Probe::TakeSocket() {
  Descriptor socket = channel_ ? channel_->Detach() : Descriptor();
  if (!socket.valid() && anonymous_channel_) socket = anonymous_channel_->Detach();
  Disconnect();
  return socket.valid() ? std::move(socket) : old_.Release();
}

bool Probe::TakeNewConnection() {
  const bool is_new = busy() && asked_->TakeNewConnection();
  if (is_new) old_ = OldConnection();
  return is_new;
}

std::optional<Outcome> Probe::TakeOutcome() {
  std::optional<Outcome> outcome = busy() ? asked_->TakeOutcome() : std::nullopt;
  if (!outcome) return outcome;
  const bool with_credentials = asked_ == channel_.get() && !credentials_->anonymous() &&
                                context_.options.mode == CheckMode::kHttps;
  const bool first_try = std::exchange(asked_, nullptr) == channel_.get();
  if (outcome->kind == Outcome::Kind::kUntrusted && (first_try || distrust_.empty())) {
    // A connection that was opened to verify cannot be used to ask without verifying.
    if (std::exchange(distrust_, outcome->cause).empty()) anonymous_channel_.reset();
    certificate_invalid_ = outcome->certificate_invalid;
    channel_.reset();
    kept_ = rejected_ = false;
    AskAnonymously("");
    return std::nullopt;
  }
  const bool shook_hands =
      outcome->kind == Outcome::Kind::kAnswered || outcome->kind == Outcome::Kind::kBroken;
  if (first_try && shook_hands && !distrust_.empty()) {
    distrust_.clear();
    certificate_invalid_ = false;
    anonymous_channel_.reset();
  }
  kept_ = distrust_.empty();
  if (outcome->kind != Outcome::Kind::kAnswered || context_.options.mode == CheckMode::kTcp) {
    Disconnect();
  } else if (with_credentials && outcome->status == 401) {
    OnCredentialsRejected();
    AskAnonymously(credentials_->ca);
    return std::nullopt;
  } else if (with_credentials) {
    rejected_ = false;
    anonymous_channel_.reset();
  }
  return outcome;
}

void Probe::OnCredentialsRejected() {
  if (!std::exchange(rejected_, true)) {
    context_.warn(backend_.ToString() +
                  " answered 401 to the probe's credentials, so it is probed anonymously: renew "
                  "those of --kubeconfig, --check-cert or --check-token-file");
  }
}

void Probe::AskAnonymously(const std::string& ca) {
  if (!anonymous_channel_) {
    anonymous_channel_ = context_.open(backend_, CheckMode::kHttps,
                                       std::make_shared<Credentials>(Credentials{
                                           .server_name = credentials_->server_name, .ca = ca}));
  }
  asked_ = anonymous_channel_.get();
  asked_->Get(context_.options.path, kMaxBodySize);
}

}  // namespace apilb
