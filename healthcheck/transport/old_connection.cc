#include "healthcheck/transport/old_connection.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>

namespace apilb {

OldConnection::OldConnection(Descriptor socket) : socket_(std::move(socket)) {
  if (!open() || send(socket_.get(), "", 0, MSG_DONTWAIT | MSG_NOSIGNAL) == 0) return;
  if (errno == EPIPE) asked_at_ = kLongAgo;
  if (errno != EPIPE && errno != EAGAIN) socket_ = Descriptor();
}

void OldConnection::Ask(Time now) {
  if (!open() || asked_at_ != kNever) return;
  TakeAnswer();  // A close that came before the question is no answer to it.
  if (open()) shutdown(socket_.get(), SHUT_WR);
  asked_at_ = now;
}

bool OldConnection::TakeAnswer() {
  // Before the end come the answer to a probe that was under way, and TLS's notice of the close.
  constexpr int kMostReads = 8;
  std::array<char, 16 * 1024> ignored;
  for (int reads = 0; open() && reads < kMostReads; ++reads) {
    const ssize_t size = recv(socket_.get(), ignored.data(), ignored.size(), MSG_DONTWAIT);
    if (size > 0) continue;
    if (size < 0 && errno == EAGAIN) break;
    const bool ended_by_backend = size == 0 || errno == ECONNRESET;
    socket_ = Descriptor();
    return ended_by_backend && asked_at_ != kNever;
  }
  return false;
}

}  // namespace apilb
