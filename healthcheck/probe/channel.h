// The seam between probing and the network. libcurl implements it, and so does a fake in the tests.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "dataplane/base/address.h"
#include "healthcheck/probe/check_options.h"
#include "healthcheck/probe/credentials.h"
#include "healthcheck/probe/seen_certificate.h"

namespace apilb {

// How a request on a Channel ended.
struct Outcome {
  enum class Kind : uint8_t {
    kAnswered,         // With a status; or without, for a bare handshake.
    kRefused,          // The port is closed.
    kNoRoute,          // Nothing came from the backend's host.
    kHandshakeFailed,  // It accepted, and then closed or did not speak TLS.
    kUntrusted,        // Its certificate fails verification.
    kBroken,           // After the handshake it closed, or did not speak HTTP.
    kOwnTrouble,       // apilb lacked something. This says nothing of the backend.
  };

  Kind kind = Kind::kAnswered;
  std::string cause;                 // Fit to be a reason. Empty if answered.
  bool certificate_invalid = false;  // With kUntrusted: no other CA or server name would help.
  int status = 0;
  std::string body;
  bool cut_short = false;  // The body was over the limit.
  int64_t date = 0;        // By the backend's clock, in Unix seconds. Only after HttpChannel::Send.
  int64_t retry_after = 0;  // The seconds that a Retry-After header asks for, or 0 without one.
};

// Requests to one backend over at most one connection, which is kept between them and made again
// when the backend has closed it. No call waits. It sets no deadline; to give up, destroy it.
class Channel {
 public:
  virtual ~Channel() = default;

  // Starts a GET. The channel must not be busy.
  virtual void Get(const std::string& path, size_t max_body) = 0;
  // Starts the least exchange that shows the backend's process running: a TLS handshake, or under
  // CheckMode::kHttp an "OPTIONS *". Under CheckMode::kTcp it only connects. The channel serves no
  // request afterwards.
  virtual void Handshake() = 0;
  // Starts an "OPTIONS *" that fills more than one packet. Go's HTTP server answers that by itself,
  // so it waits for no etcd and leaves no audit event. All other requests go in small packets. It
  // must be the channel's only request.
  virtual void SendLargeRequest() = 0;

  // From a start until its outcome is taken.
  virtual bool busy() const = 0;
  // Whether the request under way has a TCP connection.
  virtual bool accepted() const = 0;
  // Whether the request under way has got past connecting and TLS.
  virtual bool connected() const = 0;
  // Whether a request has got that far on a new connection since the last call.
  virtual bool TakeNewConnection() = 0;
  // The certificate shown since the last call, trusted or not, if there was one.
  virtual SeenCertificate TakeCertificate() = 0;
  // Whether the backend has sent bytes for the request under way since the last call.
  virtual bool TakeProgress() = 0;
  virtual std::optional<Outcome> TakeOutcome() = 0;
};

using OpenChannel = std::function<std::unique_ptr<Channel>(
    const Address& backend, CheckMode mode, std::shared_ptr<const Credentials> credentials)>;

struct HttpCall {
  std::string method = "GET";
  std::string path;
  std::string content_type;  // Empty if there is no body.
  std::string body;
  size_t max_reply = 1 << 20;  // Of the bytes that have not been taken.
  bool streams = false;        // Each piece of the reply is news.
};

// A Channel for a client of the backend's API.
class HttpChannel : public Channel {
 public:
  // The channel must not be busy, and serves only such calls afterwards.
  virtual void Send(const HttpCall& call) = 0;
  // Of the reply under way, or 0 if it has not begun.
  virtual int status() const = 0;
  // What has come of its body since the last call. The outcome holds the rest.
  virtual std::string TakeBody() = 0;
};

using OpenHttpChannel = std::function<std::unique_ptr<HttpChannel>(
    const Address& backend, CheckMode mode, std::shared_ptr<const Credentials> credentials)>;

}  // namespace apilb
