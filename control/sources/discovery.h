#pragma once

#include <chrono>
#include <memory>
#include <mutex>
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

// Follows the cluster's own list of apiservers, on a thread of its own that blocks every signal.
// Any thread may call it, and no call waits for the network. Destroying it drops the request
// under way and closes every descriptor.
class Discovery {
 public:
  // A backend that can be asked. The best rank is asked first, and the others when it fails.
  struct Source {
    Address address;
    int rank = 1;

    friend bool operator==(const Source&, const Source&) = default;
  };

  // `warn` hears why no source gave the list.
  static absl::StatusOr<std::unique_ptr<Discovery>> Start(
      CheckOptions options, CurrentCredentials credentials, Notify notify, Warn warn,
      Duration period = std::chrono::seconds(5));

  // The usable backends. Cheap when nothing has changed.
  void SetSources(std::vector<Source> sources);
  // The latest list, if one was read since the last call, changed or not. Sorted, never empty.
  std::optional<std::vector<Address>> TakeList();
  // Why no source gave the list in the last round. Empty if one did.
  std::string failure();

 private:
  class Inquiry;

  Discovery(CheckOptions options, CurrentCredentials credentials, Notify notify, Warn warn,
            Duration period);
  void Run(TransferThread& thread);
  void Deliver(std::vector<Address> list);
  void SetFailure(std::string failure);

  const CheckOptions options_;
  const CurrentCredentials credentials_;
  const Notify notify_;
  const Warn warn_;
  const Duration period_;

  std::mutex mutex_;  // Guards the next three.
  std::vector<Source> sources_;
  std::optional<std::vector<Address>> list_;
  std::string failure_;

  // Last, so that it ends before what it uses.
  std::unique_ptr<TransferThread> thread_;
};

}  // namespace apilb
