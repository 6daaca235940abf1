#include "healthcheck/probe/curl_channel.h"

#include <curl/curl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "dataplane/base/invariant.h"
#include "dataplane/wire/proxy_header.h"
#include "healthcheck/probe/verdict.h"
#include "healthcheck/transport/x509.h"

namespace apilb {
namespace {

constexpr size_t kMaxHeaderSize = 64 * 1024;
constexpr long kReceiveBufferSize = 4096;
constexpr long kCallBufferSize = 16 * 1024;
// TCP keepalive stops firewalls from forgetting a quiet watch, and ends the watch if the host is
// gone.
constexpr long kKeepAliveSeconds = 30;
constexpr size_t kPaddingSize = 2000;
// Probes use small segments, so that a path that drops large packets fails only the fresh check.
// Certificates and tokens would otherwise fill a packet. With headers, this size fits IPv6's
// minimum MTU.
constexpr int kSmallSegment = 1024;
// How long TryTls waits after its handshake for a server that neither accepts nor refuses it aloud.
constexpr Duration kLongestLinger = std::chrono::milliseconds(400);

// libcurl may use another TLS library, whose context must not be passed to our OpenSSL.
bool CurlSharesOurOpenSsl() {
  const char* name = curl_version_info(CURLVERSION_NOW)->ssl_version;
  return name != nullptr &&
         absl::StartsWith(name, absl::StrCat("OpenSSL/", OPENSSL_VERSION_NUMBER >> 28, "."));
}

void SetPem(CURL* easy, CURLoption option, const std::string& pem) {
  if (pem.empty()) return;
  curl_blob blob{const_cast<char*>(pem.data()), pem.size(), CURL_BLOB_NOCOPY};
  curl_easy_setopt(easy, option, &blob);
}

Outcome FailedAs(Outcome::Kind kind, const std::string& cause) {
  return {.kind = kind, .cause = AsReason(cause)};
}

Outcome ConnectFailure(int error, int family) {
  using Kind = Outcome::Kind;
  if (error == ECONNREFUSED) return FailedAs(Kind::kRefused, "connection refused");
  const std::string cause = "cannot connect: " + std::generic_category().message(error);
  if (error == ECONNRESET) return FailedAs(Kind::kHandshakeFailed, cause);
  // For IPv6, EADDRNOTAVAIL more likely means that this host has no address that can reach the
  // backend.
  const bool out_of_ports = error == EADDRNOTAVAIL && family == AF_INET;
  const bool ours = out_of_ports || error == EMFILE || error == ENFILE || error == ENOMEM ||
                    error == ENOBUFS || error == EAGAIN;
  return FailedAs(ours ? Kind::kOwnTrouble : Kind::kNoRoute, cause);
}

}  // namespace

struct CurlChannel::Callbacks {
  static curl_socket_t OnOpen(void* self, curlsocktype /*purpose*/, curl_sockaddr* address) {
    auto& channel = *static_cast<CurlChannel*>(self);
    channel.socket_ = channel.transfers_.OpenSocket(address->family, channel.out_of_ports_);
    channel.socket_errno_ = channel.socket_ < 0 ? errno : 0;
    channel.bytes_received_ = 0;
    channel.opened_ = true;
    channel.valid_under_some_ca_ = false;
    channel.owes_header_ = channel.send_proxy_;
    channel.connected_ = channel.established_ = false;
    if (channel.socket_ >= 0 && channel.padding_ == nullptr) {
      setsockopt(channel.socket_, IPPROTO_TCP, TCP_MAXSEG, &kSmallSegment, sizeof(kSmallSegment));
    }
    if (channel.socket_ >= 0 && channel.knocks_) {
      // The kernel now delays the connect's last ACK by 200 ms, and a close sends a reset instead.
      const int off = 0;
      const linger reset{.l_onoff = 1, .l_linger = 0};
      setsockopt(channel.socket_, IPPROTO_TCP, TCP_QUICKACK, &off, sizeof(off));
      setsockopt(channel.socket_, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
      channel.owes_header_ = false;
    }
    return channel.socket_;
  }

  static int OnClose(void* self, curl_socket_t socket) {
    auto& channel = *static_cast<CurlChannel*>(self);
    if (socket == channel.socket_) {
      channel.socket_ = -1;
      channel.established_ = false;
    }
    channel.transfers_.UnwatchIdle(socket);
    return close(socket);
  }

  // CURLOPT_CERTINFO would show nothing of a certificate that fails, as an expired one does.
  static CURLcode OnTlsContext(CURL* /*easy*/, void* context, void* self) {
    auto& channel = *static_cast<CurlChannel*>(self);
    channel.SendProxyHeader();
    if (channel.tls_ == nullptr) return CURLE_OK;
    channel.tls_failure_ = channel.tls_->ApplyTo(static_cast<SSL_CTX*>(context));
    if (!channel.tls_failure_.empty()) return CURLE_SSL_CERTPROBLEM;
    SSL_CTX_set_cert_verify_callback(static_cast<SSL_CTX*>(context), OnCertificate, self);
    SSL_CTX_set_mode(static_cast<SSL_CTX*>(context), SSL_MODE_RELEASE_BUFFERS);
    if (std::optional<TlsReply>& reply = static_cast<CurlChannel*>(self)->tls_reply_) {
      SSL_CTX_set_msg_callback(static_cast<SSL_CTX*>(context), OnTlsMessage);
      SSL_CTX_set_msg_callback_arg(static_cast<SSL_CTX*>(context), &*reply);
    }
    return CURLE_OK;
  }

  static void OnTlsMessage(int sent, int /*version*/, int type, const void* message, size_t size,
                           SSL* /*ssl*/, void* tls_reply) {
    if (sent != 0 || size == 0) return;
    auto& reply = *static_cast<TlsReply*>(tls_reply);
    const uint8_t first = *static_cast<const uint8_t*>(message);
    reply.any_bytes = true;  // OpenSSL reports a record's header before it checks it.
    if (type == SSL3_RT_ALERT) {
      reply.is_tls = true;
      reply.refused |= first == SSL3_AL_FATAL;
    } else if (type == SSL3_RT_HANDSHAKE) {
      reply.is_tls |= first == SSL3_MT_SERVER_HELLO;
      reply.asks_for_certificate |= first == SSL3_MT_CERTIFICATE_REQUEST;
      reply.has_ticket |= first == SSL3_MT_NEWSESSION_TICKET;
    }
  }

  static int OnCertificate(X509_STORE_CTX* store, void* self) {
    auto& channel = *static_cast<CurlChannel*>(self);
    channel.certificate_ = ReadCertificate(store);
    // OpenSSL would make the same call without this callback. libcurl checks the name afterwards.
    const bool passed = X509_verify_cert(store) > 0;
    const int fault =
        passed || channel.credentials_->ca.empty() ? X509_V_OK : FaultUnderAnyCa(store);
    if (fault != X509_V_OK) X509_STORE_CTX_set_error(store, fault);  // For libcurl's message.
    channel.valid_under_some_ca_ = fault == X509_V_OK;
    return passed ? 1 : 0;
  }

  static int OnConnected(void* self, char* /*ip*/, char* /*own_ip*/, int /*port*/,
                         int /*own_port*/) {
    auto& channel = *static_cast<CurlChannel*>(self);
    channel.SendProxyHeader();
    channel.connected_ = channel.established_ = true;
    if (channel.opened_) channel.on_news_();
    return CURL_PREREQFUNC_OK;
  }

  static size_t OnHeader(char* /*line*/, size_t /*one*/, size_t size, void* self) {
    auto& channel = *static_cast<CurlChannel*>(self);
    channel.header_size_ += size;
    if (channel.streams_) channel.on_news_();
    return channel.header_size_ > kMaxHeaderSize ? 0 : size;
  }

  static size_t OnBody(char* bytes, size_t /*one*/, size_t size, void* self) {
    auto& channel = *static_cast<CurlChannel*>(self);
    const size_t room = channel.max_body_ - channel.body_.size();
    channel.body_.append(bytes, std::min(size, room));
    channel.cut_short_ = size > room;
    if (channel.streams_) channel.on_news_();
    return channel.cut_short_ ? 0 : size;
  }
};

CurlChannel::CurlChannel(Transfers& transfers, const Address& backend, CheckMode mode,
                         std::shared_ptr<const Credentials> credentials,
                         std::function<void()> on_news, bool send_proxy)
    : transfers_(transfers),
      backend_(backend),
      mode_(mode),
      credentials_(std::move(credentials)),
      on_news_(std::move(on_news)),
      send_proxy_(send_proxy),
      easy_(curl_easy_init()),
      share_(curl_share_init()) {
  curl_share_setopt(share_, CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT);
  // After each request libcurl walks its whole table of addresses, so each channel has its own.
  curl_share_setopt(share_, CURLSHOPT_SHARE, CURL_LOCK_DATA_DNS);
  curl_easy_setopt(easy_, CURLOPT_SHARE, share_);
  ConfigureHttp();
  if (mode_ == CheckMode::kHttps) ConfigureTls();
}

CurlChannel::~CurlChannel() {
  transfers_.UnwatchIdle(socket_);
  if (running_) curl_multi_remove_handle(transfers_.multi_, easy_);
  curl_easy_cleanup(easy_);
  curl_share_cleanup(share_);
  curl_slist_free_all(connect_to_);
  curl_slist_free_all(padding_);
  curl_slist_free_all(headers_);
}

void CurlChannel::ConfigureHttp() {
  static_assert(sizeof(error_) >= CURL_ERROR_SIZE);
  curl_easy_setopt(easy_, CURLOPT_PRIVATE, this);
  curl_easy_setopt(easy_, CURLOPT_ERRORBUFFER, error_.data());
  curl_easy_setopt(easy_, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy_, CURLOPT_PROXY, "");  // Ignore the environment's proxy variables.
  curl_easy_setopt(easy_, CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  curl_easy_setopt(easy_, CURLOPT_USERAGENT, "apilb");
  curl_easy_setopt(easy_, CURLOPT_BUFFERSIZE, kReceiveBufferSize);
  curl_easy_setopt(easy_, CURLOPT_OPENSOCKETFUNCTION, Callbacks::OnOpen);
  curl_easy_setopt(easy_, CURLOPT_OPENSOCKETDATA, this);
  curl_easy_setopt(easy_, CURLOPT_CLOSESOCKETFUNCTION, Callbacks::OnClose);
  curl_easy_setopt(easy_, CURLOPT_CLOSESOCKETDATA, this);
  curl_easy_setopt(easy_, CURLOPT_PREREQFUNCTION, Callbacks::OnConnected);
  curl_easy_setopt(easy_, CURLOPT_PREREQDATA, this);
  curl_easy_setopt(easy_, CURLOPT_HEADERFUNCTION, Callbacks::OnHeader);
  curl_easy_setopt(easy_, CURLOPT_HEADERDATA, this);
  curl_easy_setopt(easy_, CURLOPT_WRITEFUNCTION, Callbacks::OnBody);
  curl_easy_setopt(easy_, CURLOPT_WRITEDATA, this);
}

void CurlChannel::ConfigureTls() {
  // The URL carries the name to verify. Only the address is dialled, so libcurl resolves nothing.
  connect_to_ = curl_slist_append(nullptr, ("::" + backend_.ToString()).c_str());
  curl_easy_setopt(easy_, CURLOPT_CONNECT_TO, connect_to_);
  // The system's roots would cost megabytes, and any of them could vouch for a backend.
  curl_easy_setopt(easy_, CURLOPT_CAINFO, nullptr);
  curl_easy_setopt(easy_, CURLOPT_CAPATH, nullptr);
  // A resumed session would hide a certificate that has expired or been replaced.
  curl_easy_setopt(easy_, CURLOPT_SSL_SESSIONID_CACHE, 0L);
  curl_easy_setopt(easy_, CURLOPT_CA_CACHE_TIMEOUT, 0L);
  curl_easy_setopt(easy_, CURLOPT_SSL_CTX_FUNCTION, Callbacks::OnTlsContext);
  curl_easy_setopt(easy_, CURLOPT_SSL_CTX_DATA, this);

  const bool verified = !credentials_->ca.empty();
  curl_easy_setopt(easy_, CURLOPT_SSL_VERIFYPEER, verified ? 1L : 0L);
  curl_easy_setopt(easy_, CURLOPT_SSL_VERIFYHOST, verified ? 2L : 0L);
  static const bool shares_our_openssl = CurlSharesOurOpenSsl();
  if (shares_our_openssl) {
    tls_ = transfers_.tls_settings_.Get(credentials_->ca, credentials_->cert, credentials_->key);
    // Given no CA of its own, some builds of libcurl would load the system's roots for nothing.
    if (verified) curl_easy_setopt(easy_, CURLOPT_CAPATH, "/dev/null");
  } else {
    SetPem(easy_, CURLOPT_CAINFO_BLOB, credentials_->ca);
    SetPem(easy_, CURLOPT_SSLCERT_BLOB, credentials_->cert);
    SetPem(easy_, CURLOPT_SSLKEY_BLOB, credentials_->key);
  }
  if (verified && !credentials_->token.empty()) {
    curl_easy_setopt(easy_, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(easy_, CURLOPT_XOAUTH2_BEARER, credentials_->token.c_str());
  }
}

// libcurl can send only version 1 of the PROXY header, which has no LOCAL command. Both callers run
// after the connect and before libcurl's first byte. A failure can be ignored here, because
// libcurl's own send then fails too.
void CurlChannel::SendProxyHeader() {
  if (!std::exchange(owes_header_, false)) return;
  const std::string header = WriteProxyHeader({.local = true});
  send(socket_, header.data(), header.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void CurlChannel::Handshake() {
  if (mode_ == CheckMode::kHttp) return AskForOptions();
  curl_easy_setopt(easy_, CURLOPT_CONNECT_ONLY, 1L);
  Get("/", 0);
}

void CurlChannel::SendLargeRequest() {
  padding_ = curl_slist_append(padding_, ("X-Padding: " + std::string(kPaddingSize, 'x')).c_str());
  curl_easy_setopt(easy_, CURLOPT_HTTPHEADER, padding_);
  AskForOptions();
}

void CurlChannel::Knock() {
  knocks_ = true;
  Handshake();
}

void CurlChannel::TryTls() {
  tls_reply_ = TlsReply();
  // A server may refuse a protocol that it does not know, or log one that is agreed and not spoken.
  curl_easy_setopt(easy_, CURLOPT_SSL_ENABLE_ALPN, 0L);
  Handshake();
}

PortProtocol CurlChannel::TlsReply::Protocol() const {
  if (!is_tls) return any_bytes ? PortProtocol::kPlain : PortProtocol::kUnknown;
  if (!refused) return PortProtocol::kTls;
  return asks_for_certificate ? PortProtocol::kMutualTls : PortProtocol::kRefusingTls;
}

// Under TLS 1.3 a client's handshake is complete before the server's. The server may yet refuse a
// client that has no certificate, and it would log a close that came before it has finished.
void CurlChannel::Linger() {
  std::array<char, 256> unwanted;
  size_t size = 0;
  const bool quiet = curl_easy_recv(easy_, unwanted.data(), unwanted.size(), &size) == CURLE_AGAIN;
  const Duration lingered = Clock::now() - tls_reply_->shook_hands_at;
  if (quiet && !tls_reply_->has_ticket && lingered < kLongestLinger) return;
  outcome_ = Outcome{.protocol = tls_reply_->Protocol(), .lingered = lingered};
  curl_multi_remove_handle(transfers_.multi_, easy_);
  running_ = false;
}

std::optional<Outcome> CurlChannel::TakeOutcome() {
  if (running_ && tls_reply_ && tls_reply_->shook_hands_at != kNever) Linger();
  return std::exchange(outcome_, std::nullopt);
}

void CurlChannel::AskForOptions() {
  curl_easy_setopt(easy_, CURLOPT_CUSTOMREQUEST, "OPTIONS");
  curl_easy_setopt(easy_, CURLOPT_REQUEST_TARGET, "*");
  Get("/", 0);
}

void CurlChannel::Send(const HttpCall& call) {
  if (headers_ == nullptr) curl_easy_setopt(easy_, CURLOPT_BUFFERSIZE, kCallBufferSize);
  curl_slist_free_all(headers_);
  headers_ = curl_slist_append(nullptr, "Accept: application/json");
  if (call.content_type.empty()) {
    curl_easy_setopt(easy_, CURLOPT_HTTPGET, 1L);
  } else {
    headers_ = curl_slist_append(headers_, ("Content-Type: " + call.content_type).c_str());
    curl_easy_setopt(easy_, CURLOPT_POSTFIELDSIZE, static_cast<long>(call.body.size()));
    curl_easy_setopt(easy_, CURLOPT_COPYPOSTFIELDS, call.body.c_str());
  }
  curl_easy_setopt(easy_, CURLOPT_HTTPHEADER, headers_);
  curl_easy_setopt(easy_, CURLOPT_CUSTOMREQUEST, call.method.c_str());
  curl_easy_setopt(easy_, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(easy_, CURLOPT_TCP_KEEPIDLE, kKeepAliveSeconds);
  curl_easy_setopt(easy_, CURLOPT_TCP_KEEPINTVL, kKeepAliveSeconds / 6);
  streams_ = call.streams;
  Get(call.path, call.max_reply);
}

int CurlChannel::status() const {
  long status = 0;
  if (header_size_ > 0) curl_easy_getinfo(easy_, CURLINFO_RESPONSE_CODE, &status);
  return static_cast<int>(status);
}

void CurlChannel::Get(const std::string& path, size_t max_body) {
  APILB_INVARIANT(!busy());
  std::string origin = "http://" + backend_.ToString();
  if (mode_ == CheckMode::kHttps) {
    const std::string& name = credentials_->server_name;
    origin = absl::StrCat("https://", absl::StrContains(name, ':') ? "[" + name + "]" : name, ":",
                          backend_.port());
  }
  curl_easy_setopt(easy_, CURLOPT_URL, (origin + path).c_str());
  transfers_.UnwatchIdle(socket_);
  connected_ = closed_ = false;
  tls_failure_.clear();
  socket_errno_ = 0;
  header_size_ = 0;
  max_body_ = max_body;
  body_.clear();
  cut_short_ = false;
  running_ = true;
  TakeProgress();  // Bytes that a kept connection received earlier are no progress of this request.
  if (curl_multi_add_handle(transfers_.multi_, easy_) != CURLM_OK) Finish(CURLE_OUT_OF_MEMORY);
}

bool CurlChannel::accepted() const {
  sockaddr_storage peer{};
  socklen_t size = sizeof(peer);
  return running_ && getpeername(socket_, reinterpret_cast<sockaddr*>(&peer), &size) == 0;
}

bool CurlChannel::TakeProgress() {
  // libcurl tells nothing of a handshake until it is over, but the kernel counts its bytes.
  tcp_info info{};
  socklen_t size = sizeof(info);
  if (!running_ || getsockopt(socket_, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return false;
  return std::exchange(bytes_received_, info.tcpi_bytes_received) < info.tcpi_bytes_received;
}

void CurlChannel::WatchForClose() {
  if (established_) transfers_.WatchIdle(socket_, *this);
}

void CurlChannel::OnClosedWhileIdle() {
  closed_ = true;
  on_news_();
}

Descriptor CurlChannel::Detach() {
  if (tls_reply_ || knocks_) return {};  // These connections are not meant to be kept.
  return std::exchange(established_, false) ? transfers_.TakeFromCurl(socket_) : Descriptor();
}

void CurlChannel::Finish(int result) {
  long error = 0;
  curl_easy_getinfo(easy_, CURLINFO_OS_ERRNO, &error);
  // Where the kernel cannot keep ports in reserve, clients may have taken them all.
  if (result == CURLE_COULDNT_CONNECT && error == EADDRNOTAVAIL &&
      !std::exchange(out_of_ports_, true)) {
    curl_multi_remove_handle(transfers_.multi_, easy_);
    if (curl_multi_add_handle(transfers_.multi_, easy_) == CURLM_OK) return;
  }
  out_of_ports_ = false;
  if (tls_reply_ && result == CURLE_OK) {
    tls_reply_->is_tls = connected_ = true;
    tls_reply_->shook_hands_at = Clock::now();
    return on_news_();  // Linger ends the request.
  }
  if (tls_reply_ && tls_reply_->any_bytes) {
    tls_reply_->refused = true;
    outcome_ = Outcome{.protocol = tls_reply_->Protocol()};
  } else if (result == CURLE_OK || cut_short_) {
    outcome_ = Outcome{.status = status(), .body = TakeBody(), .cut_short = cut_short_};
    curl_off_t retry_after = 0;
    curl_easy_getinfo(easy_, CURLINFO_RETRY_AFTER, &retry_after);
    outcome_->retry_after = std::max<int64_t>(retry_after, 0);
    curl_header* date = nullptr;
    if (headers_ != nullptr &&
        curl_easy_header(easy_, "Date", 0, CURLH_HEADER, -1, &date) == CURLHE_OK) {
      outcome_->date = std::max<int64_t>(curl_getdate(date->value, nullptr), 0);
    }
  } else {
    outcome_ = Failure(result);
    socket_ = -1;
    established_ = false;
  }
  curl_multi_remove_handle(transfers_.multi_, easy_);
  running_ = false;
  on_news_();
}

Outcome CurlChannel::Failure(int result) const {
  using Kind = Outcome::Kind;
  if (socket_errno_ != 0) return ConnectFailure(socket_errno_, backend_.family());
  if (!tls_failure_.empty()) return FailedAs(Kind::kOwnTrouble, tls_failure_);
  const std::string detail =
      error_[0] != '\0' ? error_.data() : curl_easy_strerror(static_cast<CURLcode>(result));
  switch (result) {
    case CURLE_COULDNT_CONNECT: {
      long error = 0;
      curl_easy_getinfo(easy_, CURLINFO_OS_ERRNO, &error);
      return ConnectFailure(static_cast<int>(error), backend_.family());
    }
    case CURLE_OPERATION_TIMEDOUT:
      return FailedAs(Kind::kNoRoute, detail);
    case CURLE_PEER_FAILED_VERIFICATION:
      return {
          .kind = Kind::kUntrusted,
          .cause = AsReason(
              detail + (valid_under_some_ca_ ? " (see --check-ca and --check-server-name)" : "")),
          .certificate_invalid = !valid_under_some_ca_};
    case CURLE_OUT_OF_MEMORY:
    case CURLE_URL_MALFORMAT:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_SSL_CACERT_BADFILE:
      return FailedAs(Kind::kOwnTrouble, detail);
    case CURLE_WRITE_ERROR:
      return FailedAs(Kind::kBroken, "no proper answer: the header is over 64 KiB");
    default:
      return connected_ ? FailedAs(Kind::kBroken, "no proper answer: " + detail)
                        : FailedAs(Kind::kHandshakeFailed, "TLS handshake failed: " + detail);
  }
}

}  // namespace apilb
