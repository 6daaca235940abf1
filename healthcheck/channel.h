#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "dataplane/address.h"
#include "healthcheck/check_options.h"
#include "healthcheck/credentials.h"
#include "healthcheck/transfers.h"

struct curl_slist;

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
  std::string cause;  // Fit to be a reason. Empty if answered.
  int status = 0;
  std::string body;
  bool cut_short = false;  // The body was over the limit.
};

// Our own line to one backend: at most one connection, kept between requests and made again when
// the backend has closed it. It sets no deadline; to give up, destroy it. Used only on the thread
// of its Transfers.
class Channel {
 public:
  Channel(Transfers& transfers, const Address& backend, CheckMode mode,
          std::shared_ptr<const Credentials> credentials);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // Starts a GET. The channel must not be busy.
  void Get(const std::string& path, size_t max_body);
  // Starts the least exchange that shows the backend's process running: a TLS handshake, or under
  // CheckMode::kHttp an "OPTIONS *". Under CheckMode::kTcp it only connects. The channel serves no
  // request afterwards.
  void Handshake();

  // From a start until its outcome is taken.
  bool busy() const { return running_ || outcome_.has_value(); }
  // Whether the request under way has got past connecting and TLS.
  bool connected() const { return connected_; }
  // Whether the backend has sent bytes for the request under way since the last call.
  bool TakeProgress();
  std::optional<Outcome> TakeOutcome() { return std::exchange(outcome_, std::nullopt); }

 private:
  friend class Transfers;
  struct Callbacks;

  void ConfigureHttp();
  void ConfigureTls();
  void Finish(int result);
  Outcome Failure(int result) const;

  Transfers& transfers_;
  const Address backend_;
  const CheckMode mode_;
  const std::shared_ptr<const Credentials> credentials_;

  void* const easy_;   // A CURL.
  void* const share_;  // A CURLSH that holds our connection, so that it closes when we do.
  curl_slist* connect_to_ = nullptr;
  std::array<char, 256> error_{};

  bool running_ = false;
  bool connected_ = false;
  int socket_ = -1;  // libcurl owns it.
  int socket_errno_ = 0;
  uint64_t bytes_received_ = 0;
  size_t header_size_ = 0;
  size_t max_body_ = 0;
  std::string body_;
  bool cut_short_ = false;
  std::optional<Outcome> outcome_;
};

}  // namespace apilb
