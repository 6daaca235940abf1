#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "dataplane/kernel/kernel.h"

namespace apilb {

class FakeNetwork;

// One end of a TCP connection, behaving as Linux does. Tests use it directly to play clients and
// backends; the code under test reaches it through a FakeKernel. Its FakeNetwork owns it, and keeps
// it after Close so that a test can ask what became of it.
class FakeSocket {
 public:
  FakeSocket(FakeNetwork& network, const Address& remote);
  FakeSocket(const FakeSocket&) = delete;
  FakeSocket& operator=(const FakeSocket&) = delete;

  // As system calls: a count, or -errno.
  int Write(std::string_view bytes);
  // How many bytes are unread(). With none: 0 for FIN, -EAGAIN, or the error, which this reports.
  int Available();
  std::string_view unread() const { return inbox_; }
  // Consumes up to `limit` bytes.
  std::string Read(size_t limit = std::string::npos);
  void SendFin();
  void Close(Ending ending = Ending::kOrderly);
  int TakeError();
  void KeepAlive() { keepalive_ = true; }
  // Drops or restores the packets of both directions.
  void Sever(bool severed);

  bool readable() const { return !inbox_.empty() || fin_received_ || failed_; }
  bool writable() const { return failed_ || (!connecting() && outbox_.size() < send_capacity_); }
  size_t unacknowledged() const {
    return failed_ ? 0 : outbox_.size() + (fin_written_ && !fin_delivered_);
  }
  bool connecting() const { return peer_ == nullptr && !failed_; }
  bool fin_received() const { return fin_received_; }
  bool fin_written() const { return fin_written_; }
  // It was reset, refused or timed out, or has itself sent a reset.
  bool failed() const { return failed_; }
  bool closed() const { return closed_; }
  bool severed() const { return severed_at_ != kNever; }
  Time severed_at() const { return severed_at_; }
  bool keepalive() const { return keepalive_; }
  // How many bytes have ever reached it, and when the latest did.
  size_t arrived() const { return arrived_; }
  Time arrived_at() const { return arrived_at_; }
  // Likewise for the bytes that Write has taken.
  size_t written() const { return written_; }
  Time written_at() const { return written_at_; }
  const Address& remote() const { return remote_; }
  FakeSocket* peer() const { return peer_; }

  uint32_t retransmissions = 0;  // Only reported, as a test sets it.
  bool unread_limited = false;

 private:
  friend class FakeNetwork;

  // Carries up to `limit` bytes, or a FIN or a reset, to the peer. Returns whether anything moved.
  bool Transmit(size_t limit);
  void TransmitUnlessLagging();
  void Fail(int error);
  void Abort();
  void OnReset();
  // When TCP gives up on a peer that it cannot reach.
  Time timeout_at() const;
  // It will never again do anything of its own accord.
  bool finished() const { return closed_ && !reset_in_flight_ && unacknowledged() == 0; }

  FakeNetwork& network_;
  const Address remote_;
  const size_t send_capacity_;
  const size_t receive_capacity_;
  FakeSocket* peer_ = nullptr;

  std::string outbox_;
  std::string inbox_;
  size_t arrived_ = 0;
  Time arrived_at_ = kLongAgo;
  size_t written_ = 0;
  Time written_at_ = kLongAgo;
  Time severed_at_ = kNever;
  Time syn_at_ = kNever;  // When a connect next tries.
  int syns_ = 0;
  int error_ = 0;
  bool fin_written_ = false;
  bool fin_delivered_ = false;
  bool fin_received_ = false;
  bool reset_in_flight_ = false;
  bool failed_ = false;
  bool closed_ = false;
  bool keepalive_ = false;
};

}  // namespace apilb
