// What --services-names and --services-networks let a Service have.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "control/options.h"
#include "dataplane/base/networks.h"

namespace apilb {

inline constexpr size_t kMaxServicePatterns = 64;

// For the value of --services, and for an item of --services-names.
absl::Status CheckServiceSelector(std::string_view text);
absl::Status CheckServicePattern(std::string_view text);
// Whether the four flags fit together.
absl::Status CheckServiceFlags(const Options& options);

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

// A Service's pool. It is probed and balanced like the default one, but has no credentials.
PoolOptions PoolOfService(const Options& options, std::string name,
                          std::vector<std::string> server_names, std::vector<std::string> allow);

}  // namespace apilb
