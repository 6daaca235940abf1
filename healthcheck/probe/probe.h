#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <utility>

#include "dataplane/base/address.h"
#include "healthcheck/probe/callbacks.h"
#include "healthcheck/probe/channel.h"
#include "healthcheck/probe/check_options.h"
#include "healthcheck/probe/credentials.h"

namespace apilb {

// What the probes of all backends have in common. It outlives them.
struct ProbeContext {
  OpenChannel open;
  const CheckOptions& options;
  const CurrentCredentials& credentials;
  const Warn& warn;
  std::minstd_rand& random;
  // Over 1 where there are very many backends. It lengthens the gaps between fresh checks that
  // pass, and a silent backend then gets a handshake each second only while an eviction may follow.
  double crowding = 1;
  Time answered_since = kLongAgo;  // Since when some backend has answered, or kNever.
};

// Asks one backend for its health, again and again over a kept connection. When its credentials get
// a 401 it asks once more without them, since a lapsed certificate should not blind apilb. For
// the same reason, when the backend's certificate fails verification it asks once more without
// verifying, and without credentials.
class Probe {
 public:
  static constexpr size_t kMaxBodySize = 64 * 1024;  // The rest is not read.

  // The last two arguments are what earlier probes found, as in Verdict.
  Probe(const ProbeContext& context, const Address& backend, std::string distrust,
        bool certificate_invalid)
      : context_(context),
        backend_(backend),
        distrust_(std::move(distrust)),
        certificate_invalid_(certificate_invalid) {}

  void Start();
  // Gives up the probe under way, if any. The next one makes a new connection.
  void Disconnect();
  // Whether it holds a connection that has been answered.
  bool kept() const { return kept_; }

  // These mean what they do for a Channel.
  bool busy() const { return asked_ != nullptr; }
  bool accepted() const { return busy() && asked_->accepted(); }
  bool connected() const { return busy() && asked_->connected(); }
  bool TakeNewConnection() { return busy() && asked_->TakeNewConnection(); }
  SeenCertificate TakeCertificate() {
    return busy() ? asked_->TakeCertificate() : SeenCertificate();
  }
  bool TakeProgress() { return busy() && asked_->TakeProgress(); }
  std::optional<Outcome> TakeOutcome();

  bool credentials_rejected() const { return rejected_; }
  // These two give the members of Verdict that have their names.
  const std::string& distrust() const { return distrust_; }
  bool certificate_invalid() const { return certificate_invalid_; }

 private:
  void OnCredentialsRejected();
  // Repeats the probe without credentials. An empty `ca` verifies nothing.
  void AskAnonymously(const std::string& ca);

  const ProbeContext& context_;
  const Address backend_;
  std::shared_ptr<const Credentials> credentials_;
  std::unique_ptr<Channel> channel_;
  std::unique_ptr<Channel> anonymous_channel_;
  std::string distrust_;
  bool certificate_invalid_;
  Channel* asked_ = nullptr;
  bool kept_ = false;
  bool rejected_ = false;  // The credentials got a 401 last time.
};

}  // namespace apilb
