#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/fleet/fleet_orders.h"
#include "control/fleet/fleet_report.h"
#include "control/kubernetes/kube_client.h"

namespace apilb {

// Writes a fleet's orders and reads its reports, through the server of a kubeconfig.
class FleetClient {
 public:
  using Data = std::map<std::string, std::string>;

  static absl::StatusOr<std::unique_ptr<FleetClient>> Connect(const FleetName& fleet,
                                                              const std::string& kubeconfig);

  // Applies `edit` to the ConfigMap's data, anew if someone else writes meanwhile. Refuses to leave
  // it malformed. Returns whether anything changed.
  absl::StatusOr<bool> Edit(const std::function<void(Data&)>& edit);

  // Waits until the orders or the Leases change, or until `give_up`. The first call waits for both
  // to be listed, however long that takes.
  absl::Status Refresh(Time give_up);
  // The methods below describe the fleet as of the last Refresh.
  const OrderSheet& sheet() const { return sheet_; }
  // Returns the instances whose Lease has not lapsed, in the order of their names.
  std::vector<const InstanceLease*> Instances() const;
  // The names of the instances that may still run although they do not report: their Lease has
  // lapsed, or has gone since the first Refresh.
  std::set<std::string> SilentInstances() const;
  // Whether that instance obeys the orders as they were after the last Edit, or later ones.
  bool IsCurrent(const InstanceLease& lease) const {
    return versions_.contains(lease.report.version);
  }
  // Why the orders or the Leases may be out of date, or empty if they are not.
  std::string failure() const;

  const FleetName& fleet() const { return fleet_; }
  WallTime Now() const { return client_->Now(); }

 private:
  explicit FleetClient(FleetName fleet) : fleet_(std::move(fleet)) {}
  absl::StatusOr<OrderSheet> Call(const HttpCall& call);
  absl::StatusOr<bool> TryEdit(const std::function<void(Data&)>& edit);
  void TakeNews(Time give_up);

  const FleetName fleet_;
  std::mutex mutex_;  // Guards `has_news_`.
  bool has_news_ = false;
  std::condition_variable news_;

  std::shared_ptr<Mirror<OrderSheet>> sheets_;
  std::shared_ptr<Mirror<InstanceLease>> reports_;
  bool has_sheet_ = false;
  bool has_leases_ = false;
  OrderSheet sheet_;
  std::set<std::string> versions_;
  std::map<std::string, InstanceLease> leases_;
  std::set<std::string> named_;  // Every instance that a Lease has named.
  // Declared last and so destroyed first, since its thread uses `mutex_` and `news_`.
  std::unique_ptr<KubeClient> client_;
};

}  // namespace apilb
