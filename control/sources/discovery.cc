#include "control/sources/discovery.h"

#include <utility>

#include "control/sources/endpoint_slice.h"

namespace apilb {
namespace {

std::string AsDiscoveryFailure(const std::string& cause) {
  if (cause.empty()) return "";
  return "cannot read the cluster's list of apiservers, so the last one stays: " + cause;
}

}  // namespace

Discovery::Discovery(KubeClient& client, Log& log)
    : log_(log), slices_(std::make_shared<Mirror<Listed>>(ReadApiservers)) {
  client.Watch({.path = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices",
                .selector = "fieldSelector=metadata.name%3Dkubernetes",
                .rights = "apilb's user to list and watch endpointslices.discovery.k8s.io "
                          "named kubernetes in namespace default",
                .starts_from_cache = true},
               slices_);
}

const std::vector<Address>& Discovery::List() {
  std::string news = slices_->TakeNewFailure();
  if (auto changes = slices_->TakeChanges()) {
    const Listed listed =
        (*changes)["default/kubernetes"].value_or(absl::NotFoundError("it has no EndpointSlice"));
    if (listed.ok() && !listed->empty()) list_ = *listed;
    if (std::exchange(fault_, std::string(listed.status().message())) != fault_ && !listed.ok()) {
      news = fault_;
    }
  }
  if (!news.empty()) log_.Warning("discovery", {{"reason", AsDiscoveryFailure(news)}});
  return list_;
}

std::string Discovery::failure() const {
  const std::string failure = slices_->failure();
  return AsDiscoveryFailure(failure.empty() ? fault_ : failure);
}

}  // namespace apilb
