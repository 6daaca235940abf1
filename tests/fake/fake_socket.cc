#include "tests/fake/fake_socket.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "tests/fake/fake_network.h"

namespace apilb {
namespace {

constexpr auto kKeepAliveTimeout = std::chrono::seconds(105);
constexpr auto kRetransmitTimeout = std::chrono::minutes(15);

}  // namespace

FakeSocket::FakeSocket(FakeNetwork& network, const Address& remote)
    : network_(network),
      remote_(remote),
      send_capacity_(network.faults().send_capacity),
      receive_capacity_(network.faults().receive_capacity) {}

int FakeSocket::Write(std::string_view bytes) {
  if (error_ != 0) return TakeError();
  if (failed_ || fin_written_) return -EPIPE;
  if (!writable()) return -EAGAIN;
  bytes = bytes.substr(0, send_capacity_ - outbox_.size());
  outbox_ += bytes;
  network_.CountMoved(bytes.size());
  written_ += bytes.size();
  written_at_ = network_.now();
  TransmitUnlessLagging();
  return static_cast<int>(bytes.size());
}

int FakeSocket::Available() {
  if (!inbox_.empty()) return static_cast<int>(inbox_.size());
  // A FIN that came first hides a later reset from readers.
  if (fin_received_) return 0;
  return failed_ ? TakeError() : -EAGAIN;
}

std::string FakeSocket::Read(size_t limit) {
  std::string bytes = inbox_.substr(0, limit);
  inbox_.erase(0, bytes.size());
  network_.CountMoved(bytes.size());
  if (peer_ != nullptr) peer_->TransmitUnlessLagging();
  return bytes;
}

void FakeSocket::SendFin() {
  if (failed_) return;
  if (connecting()) return Fail(ECONNRESET);
  fin_written_ = true;
  TransmitUnlessLagging();
}

void FakeSocket::Close(Ending ending) {
  closed_ = true;
  if (connecting()) return Fail(0);
  if (ending == Ending::kOrderly && inbox_.empty()) return SendFin();
  Abort();
  TransmitUnlessLagging();
}

int FakeSocket::TakeError() { return -std::exchange(error_, 0); }

void FakeSocket::Sever(bool severed) {
  if (peer_ == nullptr || severed == this->severed()) return;
  severed_at_ = peer_->severed_at_ = severed ? network_.now() : kNever;
}

bool FakeSocket::Transmit(size_t limit) {
  if (peer_ == nullptr || severed()) return false;
  if (std::exchange(reset_in_flight_, false)) {
    peer_->OnReset();
    return true;
  }
  if (unacknowledged() == 0) return false;
  if (peer_->failed_ || (peer_->closed_ && !outbox_.empty())) {
    peer_->Fail(0);
    OnReset();
    return true;
  }
  const size_t room = peer_->receive_capacity_ - peer_->inbox_.size();
  const size_t count = std::min({outbox_.size(), room, limit});
  if (count > 0) {
    peer_->inbox_.append(outbox_, 0, count);
    peer_->arrived_ += count;
    peer_->arrived_at_ = network_.now();
    outbox_.erase(0, count);
  }
  if (!fin_written_ || !outbox_.empty() || count == limit) return count > 0;
  fin_delivered_ = peer_->fin_received_ = true;
  return true;
}

void FakeSocket::TransmitUnlessLagging() {
  if (!network_.dice().Percent(network_.faults().lag)) Transmit(std::string::npos);
}

void FakeSocket::Fail(int error) {
  if (std::exchange(failed_, true)) return;
  error_ = error;
  outbox_.clear();
  syn_at_ = kNever;
}

void FakeSocket::Abort() {
  if (!failed_) reset_in_flight_ = true;
  Fail(0);
}

void FakeSocket::OnReset() {
  if (fin_received_ && fin_delivered_) return;
  Fail(fin_received_ ? EPIPE : ECONNRESET);
}

Time FakeSocket::timeout_at() const {
  if (!severed() || failed_ || (fin_received_ && fin_delivered_)) return kNever;
  if (unacknowledged() > 0) return severed_at_ + kRetransmitTimeout;
  return keepalive_ ? severed_at_ + kKeepAliveTimeout : kNever;
}

}  // namespace apilb
