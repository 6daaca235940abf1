// The limits that the operator of apilb sets for the owners of Services.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "control/options.h"
#include "dataplane/base/networks.h"

namespace apilb {

// Decides which server names and endpoints a Service may have, by --services-names and
// --services-networks. It is immutable.
class ServiceRules {
 public:
  // `options` must be valid.
  explicit ServiceRules(const Options& options);

  // `pool` is NAMESPACE.NAME, and `server_name` is as ParseServerName gives it.
  absl::Status CheckName(const std::string& pool, const std::string& server_name) const;
  absl::Status CheckEndpoint(const Address& address) const;
  bool HasNetworkOf(int family) const;

 private:
  std::vector<std::string> patterns_;
  std::vector<Network> listed_;
  Networks networks_;
};

// Returns the options of a Service's pool. It is probed and balanced like the default pool, but it
// has no credentials.
PoolOptions PoolOfService(const Options& options, std::string name,
                          std::vector<std::string> server_names, std::vector<std::string> allow);

}  // namespace apilb
