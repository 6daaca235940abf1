#include "dataplane/kernel/send_ring.h"

#include <sys/socket.h>

#include <cerrno>

#include "dataplane/base/invariant.h"

namespace apilb {

SendRing::~SendRing() {
  if (open_) io_uring_queue_exit(&ring_);
}

bool SendRing::Open(unsigned flags) {
  open_ = io_uring_queue_init(kMaxOutgoing, &ring_, flags) == 0;
  return open_;
}

// MSG_DONTWAIT makes each send end during the submission, even on a full socket.
void SendRing::Send(std::span<Outgoing> batch) {
  for (size_t index = 0; index < batch.size(); ++index) {
    const Outgoing& outgoing = batch[index];
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    io_uring_prep_send(entry, outgoing.socket, outgoing.bytes.data(), outgoing.bytes.size(),
                       MSG_DONTWAIT | MSG_NOSIGNAL);
    entry->user_data = index;
  }
  // A submission stops early when the kernel is short of memory.
  while (io_uring_cq_ready(&ring_) < batch.size()) {
    const int result = io_uring_submit_and_wait(&ring_, batch.size());
    APILB_INVARIANT(result >= 0 || result == -EINTR || result == -EAGAIN || result == -ENOMEM);
  }
  for (size_t taken = 0; taken < batch.size(); ++taken) {
    const io_uring_cqe& done = ring_.cq.cqes[(*ring_.cq.khead + taken) & ring_.cq.ring_mask];
    batch[done.user_data].result = done.res;
  }
  io_uring_cq_advance(&ring_, batch.size());
}

}  // namespace apilb
