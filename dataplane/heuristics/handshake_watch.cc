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
constexpr int kLeastCertificate = 256;

bool StartsWithCertificate(std::string_view records) {
  return records.size() > kLeastCertificate &&
         (static_cast<uint8_t>(records[3]) << 8 | static_cast<uint8_t>(records[4])) >=
             kLeastCertificate;
}

}  // namespace

std::optional<Fate> HandshakeWatch::OnClientBytes(std::string_view bytes) {
  // After a HelloRetryRequest the handshake begins again, and that shows nothing yet.
  constexpr std::string_view kChangeCipherSpec("\x14\3\3\0\1\1", 6);
  const size_t skipped = bytes.starts_with(kChangeCipherSpec) ? kChangeCipherSpec.size() : 0;
  const int64_t hello = sent_ >= 0 ? SizeOfHelloRecord(bytes.substr(skipped)) : 0;
  const int64_t sent = sent_ + std::ssize(bytes) - hello;
  const bool follows_finished = sent_ >= kLeastFinished;
  const bool is_request = follows_finished ? sent - sent_ >= kLeastFinished
                                           : !StartsWithCertificate(bytes.substr(skipped));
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
