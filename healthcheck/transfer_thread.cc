#include "healthcheck/transfer_thread.h"

#include <utility>

#include "dataplane/thread.h"
#include "healthcheck/curl_channel.h"

namespace apilb {

absl::StatusOr<std::unique_ptr<TransferThread>> TransferThread::Start(const char* name,
                                                                      std::vector<Address> sources,
                                                                      Body body) {
  auto transfers = Transfers::Create(std::move(sources));
  if (!transfers.ok()) return transfers.status();
  std::unique_ptr<TransferThread> self(new TransferThread(*std::move(transfers)));
  auto thread = StartThread(name, [raw = self.get(), body = std::move(body)] { body(*raw); });
  if (!thread.ok()) return thread.status();
  self->thread_ = *std::move(thread);
  return self;
}

TransferThread::~TransferThread() {
  if (!thread_.joinable()) return;
  stopping_ = true;
  Wake();
  thread_.join();
}

bool TransferThread::Turn(Duration limit) {
  transfers_->Turn(limit);
  return !stopping_;
}

OpenChannel TransferThread::opener() {
  return [this](const Address& backend, CheckMode mode,
                std::shared_ptr<const Credentials> credentials) {
    return std::make_unique<CurlChannel>(*transfers_, backend, mode, std::move(credentials));
  };
}

}  // namespace apilb
