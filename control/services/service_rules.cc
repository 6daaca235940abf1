#include "control/services/service_rules.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "control/base/text.h"
#include "control/config/client_rules.h"
#include "control/config/service_flags.h"

namespace apilb {
namespace {

std::vector<Network> ParseValidNetworks(const std::vector<std::string>& texts) {
  std::vector<Network> networks;
  networks.reserve(texts.size());
  for (const std::string& text : texts) networks.push_back(ParseNetwork(text).value());
  return networks;
}

}  // namespace

ServiceRules::ServiceRules(const Options& options)
    : patterns_(options.services_names),
      listed_(ParseValidNetworks(options.services_networks)),
      networks_(listed_) {}

absl::Status ServiceRules::CheckName(const std::string& pool,
                                     const std::string& server_name) const {
  if (server_name.starts_with('*')) {
    return absl::InvalidArgumentError(Quoted(server_name) + " is a wildcard; list each name");
  }
  std::vector<std::string> allowed;
  for (const std::string& pattern : patterns_) {
    const std::string& filled = allowed.emplace_back(FillServicePattern(pattern, pool));
    if (filled.starts_with('*') ? server_name.ends_with(filled.substr(1)) : server_name == filled) {
      return absl::OkStatus();
    }
  }
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(server_name),
                   " is not among the names that it may claim: ", absl::StrJoin(allowed, ", ")));
}

absl::Status ServiceRules::CheckEndpoint(const Address& address) const {
  static const auto* const never =
      new Networks(ParseValidNetworks({"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3",
                                       "::/127", "fe80::/10", "ff00::/8"}));
  if (never->Contains(address)) {
    return absl::InvalidArgumentError("is loopback, link-local or no host's address");
  }
  if (networks_.Contains(address)) return absl::OkStatus();
  return absl::InvalidArgumentError("is outside --services-networks");
}

bool ServiceRules::HasNetworkOf(int family) const {
  return std::ranges::any_of(
      listed_, [family](const Network& network) { return network.first().family() == family; });
}

PoolOptions PoolOfService(const Options& options, std::string name,
                          std::vector<std::string> server_names, std::vector<std::string> allow) {
  const CheckOptions& check = options.check;
  PoolOptions pool{.name = std::move(name), .server_names = std::move(server_names)};
  pool.allow = std::move(allow);
  pool.balance = options.balance;
  pool.slow_start = options.slow_start;
  pool.check = {.mode = check.mode,
                .path = check.path,
                .interval = check.interval,
                .connect_timeout = check.connect_timeout,
                .timeout = check.timeout,
                .rise = check.rise,
                .fall = check.fall,
                .evict_after = check.evict_after,
                .evict_unready_after = check.evict_unready_after};
  return pool;
}

}  // namespace apilb
