#include "dataplane/heuristics/handshake_watch.h"

#include <algorithm>
#include <utility>

#include "dataplane/wire/client_hello.h"

namespace apilb {
namespace {

// A ChangeCipherSpec and an encrypted alert take at most 37 bytes, and a Finished at least 51.
constexpr int kLeastFinished = 48;
// An empty certificate, a key share, a Finished and a close_notify take at most 136.
constexpr int kLeastRequest = 150;
// A record of this size at the start of the client's reply is its certificate. That says nothing
// yet, because curl checks the server's name only once it has sent one.
constexpr size_t kLeastCertificate = 256;

// Whether `records` are a client certificate and the rest of that handshake, with no request
// behind.
bool IsOnlyCertificate(std::string_view records) {
  constexpr size_t kHeader = 5;
  const auto size_at = [records](size_t at) -> size_t {
    if (at + kHeader > records.size()) return 0;
    return kHeader +
           (static_cast<uint8_t>(records[at + 3]) << 8 | static_cast<uint8_t>(records[at + 4]));
  };
  if (size_at(0) < kLeastCertificate) return false;
  // In TLS 1.2 a request cannot follow yet. In TLS 1.3 it is the fourth encrypted record.
  size_t at = 0;
  for (int record = 0; record < 3; ++record) at += size_at(at);
  return records[0] != '\x17' || size_at(at) < kLeastFinished;
}

}  // namespace

std::optional<Fate> HandshakeWatch::OnClientBytes(std::string_view bytes) {
  // After a HelloRetryRequest the handshake begins again, and that shows nothing yet.
  constexpr std::string_view kChangeCipherSpec("\x14\3\3\0\1\1", 6);
  const size_t skipped = bytes.starts_with(kChangeCipherSpec) ? kChangeCipherSpec.size() : 0;
  const int64_t hello = sent_ >= 0 ? SizeOfHelloRecord(bytes.substr(skipped)) : 0;
  const int64_t sent = sent_ + std::ssize(bytes) - hello;
  const bool follows_finished = sent_ >= kLeastFinished;
  const bool is_request =
      follows_finished ? sent - sent_ >= kLeastFinished : !IsOnlyCertificate(bytes.substr(skipped));
  if (sent >= kLeastRequest && is_request) return Conclude(Fate::kCompleted);
  sent_ = static_cast<int16_t>(std::clamp<int64_t>(sent, INT16_MIN, INT16_MAX));
  return std::nullopt;
}

std::optional<Fate> HandshakeWatch::OnKept() {
  return sent_ >= kLeastFinished ? Conclude(Fate::kCompleted) : std::nullopt;
}

std::optional<Fate> HandshakeWatch::OnEnd() {
  return Conclude(sent_ >= kLeastFinished ? Fate::kUnused : Fate::kAborted);
}

std::optional<Fate> HandshakeWatch::Conclude(Fate fate) {
  if (!std::exchange(pending_, false)) return std::nullopt;
  return fate;
}

}  // namespace apilb
