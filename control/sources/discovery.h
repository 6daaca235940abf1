#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/base/log.h"
#include "control/kubernetes/kube_client.h"
#include "dataplane/base/address.h"

namespace apilb {

// Follows the cluster's own list of apiservers. One thread at a time may call it.
class Discovery {
 public:
  // `log` must outlive it.
  Discovery(KubeClient& client, Log& log);

  // Takes in what has come. Returns the latest list that was not empty, sorted, if there was one.
  const std::vector<Address>& List();
  // Why that list may be stale. Empty if it is not.
  std::string failure() const;

 private:
  using Listed = absl::StatusOr<std::vector<Address>>;

  Log& log_;
  const std::shared_ptr<Mirror<Listed>> slices_;
  std::vector<Address> list_;
  std::string fault_;  // Of the slice as it is now.
};

}  // namespace apilb
