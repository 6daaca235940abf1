#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "healthcheck/probe/channel.h"
#include "healthcheck/probe/transfers.h"
#include "healthcheck/transport/tls_settings.h"

struct curl_slist;

namespace apilb {

// A Channel on libcurl. Used only on the thread of its Transfers.
class CurlChannel final : public HttpChannel {
 public:
  // `on_news` is called from Transfers::Turn, when a request connects and when it ends, and for
  // TakeClosed. With `send_proxy`, each connection begins with a PROXY header that says LOCAL.
  CurlChannel(Transfers& transfers, const Address& backend, CheckMode mode,
              std::shared_ptr<const Credentials> credentials, std::function<void()> on_news,
              bool send_proxy);
  CurlChannel(const CurlChannel&) = delete;
  CurlChannel& operator=(const CurlChannel&) = delete;
  ~CurlChannel() override;

  void Get(const std::string& path, size_t max_body) override;
  void Handshake() override;
  void SendLargeRequest() override;
  void Knock() override;
  void TryTls() override;
  void Send(const HttpCall& call) override;
  int status() const override;
  std::string TakeBody() override { return std::exchange(body_, {}); }
  bool busy() const override { return running_ || outcome_.has_value(); }
  bool accepted() const override;
  bool connected() const override { return connected_; }
  bool TakeNewConnection() override { return connected_ && std::exchange(opened_, false); }
  SeenCertificate TakeCertificate() override { return std::exchange(certificate_, {}); }
  bool TakeProgress() override;
  std::optional<Outcome> TakeOutcome() override;
  void WatchForClose() override;
  bool TakeClosed() override { return std::exchange(closed_, false); }
  Descriptor Detach() override;

 private:
  friend class Transfers;
  struct Callbacks;

  // What the backend has sent in reply to TryTls.
  struct TlsReply {
    bool any_bytes = false;
    bool is_tls = false;
    bool asks_for_certificate = false;
    bool has_ticket = false;  // A server issues session tickets only to a client that it accepts.
    bool refused = false;     // The handshake failed, or a fatal alert followed it.
    Time shook_hands_at = kNever;  // When apilb's side of the handshake was complete.

    PortProtocol Protocol() const;
  };

  void ConfigureHttp();
  void ConfigureTls();
  void AskForOptions();
  void SendProxyHeader();
  void Finish(int result);
  void OnClosedWhileIdle();
  void Linger();
  Outcome Failure(int result) const;

  Transfers& transfers_;
  const Address backend_;
  const CheckMode mode_;
  const std::shared_ptr<const Credentials> credentials_;
  const std::function<void()> on_news_;
  const bool send_proxy_;

  void* const easy_;  // A CURL.
  // A CURLSH that holds the connection, so that destroying the channel closes it.
  void* const share_;
  curl_slist* connect_to_ = nullptr;
  curl_slist* padding_ = nullptr;
  curl_slist* headers_ = nullptr;  // The headers of the last HttpCall.
  std::array<char, 256> error_{};
  // Null without TLS, or if libcurl uses another TLS library and so must be given the PEM text.
  std::shared_ptr<TlsSettings> tls_;
  std::string tls_failure_;  // Why `tls_` could not be applied to the last connection.

  bool running_ = false;
  bool streams_ = false;
  bool knocks_ = false;
  std::optional<TlsReply> tls_reply_;  // Set by TryTls.
  bool out_of_ports_ = false;  // The request under way found no local port, and is being retried.
  // The connection is new, and TakeNewConnection has not reported it yet.
  bool opened_ = false;
  // The PROXY header has yet to be sent on this connection.
  bool owes_header_ = false;
  bool connected_ = false;
  bool established_ = false;  // `socket_` is open, and has got past connecting and TLS.
  bool closed_ = false;       // See TakeClosed.
  SeenCertificate certificate_;
  bool valid_under_some_ca_ = false;  // FaultUnderAnyCa passed this connection's certificate.
  int socket_ = -1;                   // libcurl owns the socket.
  int socket_errno_ = 0;
  uint64_t bytes_received_ = 0;
  size_t header_size_ = 0;
  size_t max_body_ = 0;
  std::string body_;
  bool cut_short_ = false;
  std::optional<Outcome> outcome_;
};

}  // namespace apilb
