#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "dataplane/base/address.h"
#include "healthcheck/probe/callbacks.h"
#include "healthcheck/probe/channel.h"
#include "healthcheck/probe/check_options.h"
#include "healthcheck/probe/credentials.h"
#include "healthcheck/transport/old_connection.h"

namespace apilb {

// What the probes of all backends of a pool share. The Prober owns it, and keeps it alive for
// longer than any of them.
struct ProbeContext {
  OpenChannel open;
  const CheckOptions& options;
  const CurrentCredentials& credentials;
  const Warn& warn;
  std::minstd_rand& random;
  // The number of backends on the probe thread divided by Prober::kFreshlyChecked, and at least 1.
  // The gaps between routine fresh checks are multiplied by it. When it is over 1, a silent backend
  // gets a new handshake each second only while its clients might still be evicted.
  double crowding = 1;
  // Since when at least one backend has been answering. kNever while none is.
  Time answered_since = kLongAgo;
  // The server names that clients send most, whose certificates fresh checks ask for.
  std::vector<std::string> server_names;
};

// Sends the health request to one backend, one probe at a time, over a connection that it keeps.
// Its ProbePolicy decides when, and uses it on the probe thread.
//
// A fault in apilb's own credentials should not hide the backend's health. So a probe that gets a
// 401 is repeated without credentials, and one that fails to verify the backend's certificate is
// repeated without verification or credentials.
class Probe {
 public:
  static constexpr size_t kMaxBodySize = 64 * 1024;  // The rest of an answer is not read.

  // `distrust` and `certificate_invalid` are what earlier probes found, as in Verdict. `old_socket`
  // is what their TakeSocket returned, or empty.
  Probe(const ProbeContext& context, const Address& backend, std::string distrust,
        bool certificate_invalid, Descriptor old_socket)
      : context_(context),
        backend_(backend),
        distrust_(std::move(distrust)),
        certificate_invalid_(certificate_invalid),
        old_(std::move(old_socket)) {}

  void Start();
  // Takes over a probe that a PortProbe has started, in place of Start.
  void Adopt(std::unique_ptr<Channel> started);
  // Gives up the probe under way, if any. The next one makes a new connection.
  void Disconnect();
  // Whether the next probe will reuse a verified connection on which an earlier one was answered.
  bool kept() const { return kept_; }

  // Until the next probe, watches whether the backend closes the kept connection.
  void WatchForClose();
  bool TakeClosed() { return kept_channel() != nullptr && kept_channel()->TakeClosed(); }

  // The last kept connection that apilb had to give up for reasons of its own: a reload, or new
  // settings or credentials. It stays open until a probe has made a new connection.
  OldConnection& old_connection() { return old_; }
  const OldConnection& old_connection() const { return old_; }
  // Disconnects, and returns the socket of the kept connection, or else of the old one, if any.
  Descriptor TakeSocket();

  // These forward to the Channel of the probe under way.
  bool busy() const { return asked_ != nullptr; }
  bool accepted() const { return busy() && asked_->accepted(); }
  bool connected() const { return busy() && asked_->connected(); }
  bool TakeNewConnection();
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
  Channel* kept_channel() const { return (channel_ ? channel_ : anonymous_channel_).get(); }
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
  OldConnection old_;
  // The channel of the probe under way, which is one of the two above, or null.
  Channel* asked_ = nullptr;
  bool kept_ = false;
  bool rejected_ = false;  // The credentials got a 401 last time.
};

}  // namespace apilb
