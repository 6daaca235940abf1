#include "tests/simulation/tls_backend.h"

#include <chrono>
#include <optional>
#include <utility>

namespace apilb {
namespace {

// A probe's connection. Once its handshake is over, it keeps working whatever the backend's flaw.
class TlsChannel final : public Channel {
 public:
  TlsChannel(const TlsBackend& backend, std::string server_name, const Time& now, Dice& dice)
      : backend_(backend), server_name_(std::move(server_name)), now_(now), dice_(dice) {}

  void Get(const std::string& /*path*/, size_t /*max_body*/) override { Start(); }
  void Handshake() override { Start(); }
  void SendLargeRequest() override {
    lost_ = backend_.flaw == Flaw::kLosesLarge;
    Start();
  }
  bool busy() const override { return busy_; }
  bool accepted() const override { return true; }
  bool connected() const override { return now_ >= answer_at_ && !failed(); }
  bool TakeNewConnection() override { return connected() && std::exchange(is_new_, false); }
  SeenCertificate TakeCertificate() override {
    return connected() ? std::exchange(certificate_, {}) : SeenCertificate();
  }
  bool TakeProgress() override { return false; }
  void WatchForClose() override {}
  void Knock() override { Start(); }
  void TryTls() override { Start(); }
  bool TakeClosed() override { return false; }
  Descriptor Detach() override { return {}; }
  std::optional<Outcome> TakeOutcome() override {
    if (!busy_ || now_ < answer_at_ || lost_) return std::nullopt;
    busy_ = false;
    if (failed()) return Outcome{.kind = Outcome::Kind::kHandshakeFailed, .cause = "refused"};
    return Outcome{.status = backend_.status};
  }

 private:
  bool failed() const { return reaction_.kind != TlsBackend::Reaction::Kind::kCertificate; }
  void Start() {
    busy_ = true;
    if (answer_at_ != kNever) return;
    reaction_ = backend_.React(/*from_probe=*/true, /*large=*/false, dice_);
    answer_at_ = now_ + reaction_.delay;
    certificate_ = backend_.CertificateFor(server_name_);
  }

  const TlsBackend& backend_;
  const std::string server_name_;
  const Time& now_;
  Dice& dice_;
  TlsBackend::Reaction reaction_;
  Time answer_at_ = kNever;
  SeenCertificate certificate_;
  bool busy_ = false;
  bool lost_ = false;
  bool is_new_ = true;
};

}  // namespace

TlsBackend::Reaction TlsBackend::React(bool from_probe, bool large, Dice& dice) const {
  if (flaw == Flaw::kAlerts) return {Reaction::Kind::kAlert};
  if (flaw == Flaw::kResets) return {Reaction::Kind::kReset};
  if (flaw == Flaw::kSlow) return {.delay = std::chrono::milliseconds(700)};
  const bool lost = (flaw == Flaw::kIgnoresSome && dice.Percent(30)) ||
                    (flaw == Flaw::kIgnoresClients && !from_probe) ||
                    (flaw == Flaw::kLosesLarge && large);
  return {.delay = lost ? std::chrono::hours(24) : load};
}

SeenCertificate TlsBackend::CertificateFor(std::string_view server_name) const {
  const bool expired =
      flaw == Flaw::kExpired || (flaw == Flaw::kExpiredByName && server_name == kEndpointName);
  SeenCertificate certificate{
      .fingerprint = address.HashOfIp() * uint64_t{64} + static_cast<int>(flaw) * 2 + expired + 1,
      .expiry = expired ? kTlsDate - 1 : kTlsDate + 100'000'000,
      .names = {"kubernetes", address.ip()},
      .issuer = "/CN=kubernetes",
      .issuer_key = flaw == Flaw::kForeign ? "theirs" : "ours"};
  if (flaw != Flaw::kMisnamed) {
    certificate.names.insert(certificate.names.end(), {kEndpointName, kEndpointIp});
  }
  return certificate;
}

bool TlsBackend::Satisfies(bool by_name) const {
  if (flaw == Flaw::kExpiredByName) return !by_name;
  return flaw == Flaw::kNone || flaw > Flaw::kUnseen;
}

std::unique_ptr<Channel> TlsBackend::Open(const std::string& server_name, const Time& now,
                                          Dice& dice) const {
  return std::make_unique<TlsChannel>(*this, server_name, now, dice);
}

}  // namespace apilb
