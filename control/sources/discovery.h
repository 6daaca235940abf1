#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "dataplane/address.h"
#include "dataplane/clock.h"
#include "healthcheck/callbacks.h"
#include "healthcheck/check_options.h"
#include "healthcheck/credentials.h"
#include "healthcheck/transfer_thread.h"

namespace apilb {

// Follows the cluster's own list of apiservers, on a TransferThread.
// Any thread may call it, and no call waits for the network. Destroying it drops the request
// under way. The last on a thread waits until every descriptor is closed.
class Discovery {
 public:
  // A backend that can be asked. The best rank is asked first, and the others when it fails.
  struct Source {
    Address address;
    int rank = 1;

    friend bool operator==(const Source&, const Source&) = default;
  };

  static constexpr Duration kPeriod = std::chrono::seconds(5);

  // `warn` hears why no source gave the list. It waits for as long as `credentials` gives null. See
  // TransferThread::Share for `common`.
  static absl::StatusOr<std::unique_ptr<Discovery>> Start(
      CheckOptions options, CurrentCredentials credentials, Notify notify, Warn warn,
      Duration period = kPeriod, std::weak_ptr<TransferThread>* common = nullptr);
  ~Discovery();

  // The usable backends. Cheap when nothing has changed.
  void SetSources(std::vector<Source> sources);
  // The latest list, if one was read since the last call, changed or not. Sorted, never empty.
  std::optional<std::vector<Address>> TakeList();
  // Why no source gave the list in the last round. Empty if one did.
  std::string failure();

 private:
  struct Shared;
  class Inquiry;

  Discovery() = default;

  std::shared_ptr<Shared> shared_;
  std::shared_ptr<TransferThread> thread_;
  TransferThread::JobId job_ = 0;
};

}  // namespace apilb
