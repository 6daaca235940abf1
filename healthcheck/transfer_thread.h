#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "dataplane/clock.h"
#include "healthcheck/channel.h"
#include "healthcheck/transfers.h"

namespace apilb {

// A thread that blocks every signal, with the Transfers that move its channels.
class TransferThread {
 public:
  // Runs on the thread. It must return, with its channels destroyed, once Turn returns false.
  using Body = std::function<void(TransferThread&)>;

  // See Transfers for `sources`.
  static absl::StatusOr<std::unique_ptr<TransferThread>> Start(const char* name,
                                                               std::vector<Address> sources,
                                                               Body body);
  // Ends the body and waits for it.
  ~TransferThread();

  // Cuts short the current or the next Turn. Any thread may call it.
  void Wake() { transfers_->Wake(); }

  // These two are for the body. See Transfers::Turn.
  bool Turn(Duration limit);
  OpenChannel opener();

 private:
  explicit TransferThread(std::unique_ptr<Transfers> transfers)
      : transfers_(std::move(transfers)) {}

  const std::unique_ptr<Transfers> transfers_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace apilb
