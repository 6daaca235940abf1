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

// Watches the Services that --services selects, and all EndpointSlices, since a slice that a person
// wrote need not have its Service's labels. ServicePools owns it, and only the control thread uses
// it.
class ServiceWatch {
 public:
  struct Changes {
    std::map<std::string, std::optional<Service>>
        services;                  // By pool. Empty for a deleted Service.
    std::set<std::string> sliced;  // Pools whose slices have changed.
    bool at_home = false;          // Whether a slice changed in apilb's own namespace.
  };

  // `options` must be valid, and `log` must outlive it. The files are read on another thread.
  static absl::StatusOr<std::unique_ptr<ServiceWatch>> Start(const Options& options, Log& log,
                                                             const Notify& notify);

  // Returns what has changed since the last call. Returns nothing until both Services and slices
  // have been listed; the first result then has every Service.
  std::optional<Changes> TakeChanges();
  // Returns the latest time at which to call TakeChanges again.
  Time next_look(Time now) const;
  const ServiceSlices& SlicesOf(const std::string& pool) const;
  // Returns where the replicas of apilb listen: all endpoints of each Service in apilb's own
  // namespace that has an endpoint for which `is_own` holds. A tenant must not list these, or its
  // clients would be relayed from replica to replica in a loop.
  std::set<Address> Replicas(const std::function<bool(const Address&)>& is_own) const;
  // Returns why the watch may be out of date, or an empty string.
  std::string failure() const;
  std::vector<CredentialExpiry> expiries() const { return credentials_->expiries(); }
  KubeClient& client() { return *client_; }

 private:
  ServiceWatch(const Options& options, ServicesAccess access, Log& log, const Notify& notify);
  void FindServers();
  void TakeSlices(std::set<std::string>& changed);

  const ServicesAccess access_;
  const std::string home_ = OwnNamespace() + ".";  // The prefix of pools in apilb's namespace.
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
