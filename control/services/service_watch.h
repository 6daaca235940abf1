#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/base/log.h"
#include "control/credentials/credential_watch.h"
#include "control/kubernetes/kube_client.h"
#include "control/services/service_account.h"
#include "control/services/service_objects.h"
#include "control/sources/resolver.h"

namespace apilb {

// Follows the Services of --services, and all EndpointSlices: one that a person wrote need not
// have its Service's labels. One thread at a time may call it.
class ServiceWatch {
 public:
  struct Changes {
    std::map<std::string, std::optional<Service>>
        services;                  // By pool. Nothing for one that is gone.
    std::set<std::string> sliced;  // Pools whose slices have changed.
    bool at_home = false;          // Some of those are in apilb's own namespace.
  };

  // `options` must be valid, and `log` must outlive it. The files are read on another thread.
  static absl::StatusOr<std::unique_ptr<ServiceWatch>> Start(const Options& options, Log& log,
                                                             const Notify& notify);

  // Nothing until both collections have been listed. Then the first has every Service.
  std::optional<Changes> TakeChanges();
  // When to call that again at the latest.
  Time next_look(Time now) const;
  const ServiceSlices& SlicesOf(const std::string& pool) const;
  // The other replicas' listeners: the endpoints of any Service in apilb's own namespace that has
  // one for which `is_own` holds. A tenant's slice could otherwise send a client round them.
  std::set<Address> Replicas(const std::function<bool(const Address&)>& is_own) const;
  // Why what it knows may be stale. Empty if it is not.
  std::string failure() const;
  std::vector<CredentialExpiry> expiries() const { return credentials_->expiries(); }
  KubeClient& client() { return *client_; }

 private:
  ServiceWatch(const Options& options, ServicesAccess access, Log& log, const Notify& notify);
  void FindServers();
  void TakeSlices(std::set<std::string>& changed);

  const ServicesAccess access_;
  const std::string home_ = OwnNamespace() + ".";  // How the pools of that namespace begin.
  Log& log_;
  std::unique_ptr<CredentialWatch> credentials_;
  std::optional<BackendSpec> server_;
  Resolver resolver_;
  Resolution resolution_;
  std::unique_ptr<KubeClient> client_;
  const std::shared_ptr<Mirror<Service>> services_;
  const std::shared_ptr<Mirror<ServiceSlice>> slice_changes_;
  bool has_services_ = false;
  bool has_slices_ = false;
  std::map<std::string, ServiceSlices> slices_;       // By pool.
  std::map<std::string, std::string> pool_of_slice_;  // A slice's label may change.
};

}  // namespace apilb
