#include "control/config/service_flags.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "control/base/text.h"
#include "control/config/bad_flag.h"
#include "control/config/client_rules.h"
#include "control/config/pool_settings.h"

namespace apilb {
namespace {

constexpr size_t kMaxSelectorBytes = 1024;

std::string FillPattern(std::string_view pattern, const std::string& pool) {
  const size_t dot = pool.find('.');
  std::string filled =
      absl::StrReplaceAll(absl::AsciiStrToLower(std::string(pattern)),
                          {{"{namespace}", pool.substr(0, dot)}, {"{name}", pool.substr(dot + 1)}});
  if (filled.ends_with('.')) filled.pop_back();
  return filled;
}

std::vector<Network> ParseValidNetworks(const std::vector<std::string>& texts) {
  std::vector<Network> networks;
  networks.reserve(texts.size());
  for (const std::string& text : texts) networks.push_back(ParseNetwork(text).value());
  return networks;
}

}  // namespace

absl::Status CheckServiceSelector(std::string_view text) {
  if (text.size() > kMaxSelectorBytes) return absl::InvalidArgumentError("it is over 1 KiB");
  // A blank one would select every Service.
  if (text.empty() || (std::ranges::all_of(text, absl::ascii_isprint) &&
                       std::ranges::any_of(text, absl::ascii_isalnum))) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      Quoted(text) + " is not a label selector; write for example apilb/expose=true");
}

absl::Status CheckServicePattern(std::string_view text) {
  if (ParseServerName(FillPattern(text, "a.b")).ok()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Quoted(text) +
      " is not a pattern; write a server name, which may begin with '*.' and may have {namespace} "
      "and {name} in it");
}

absl::Status CheckServiceFlags(const Options& options) {
  const auto& names = options.services_names;
  const auto& networks = options.services_networks;
  if (options.services.empty()) {
    if (names.empty() && networks.empty() && options.services_kubeconfig.empty()) {
      return absl::OkStatus();
    }
    return BadFlag("services", "the other --services flags are set, so give a label selector");
  }
  if (names.empty() || names.size() > kMaxServicePatterns) {
    return BadFlag("services-names", "--services needs 1 to ", kMaxServicePatterns,
                   " patterns of the names that a Service may claim, such as "
                   "*.{namespace}.example.com");
  }
  if (networks.empty() || networks.size() > kMaxNetworks) {
    return BadFlag("services-networks", "--services needs 1 to ", kMaxNetworks,
                   " networks in which endpoints may lie, such as that of the pods");
  }
  return absl::OkStatus();
}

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
    const std::string& filled = allowed.emplace_back(FillPattern(pattern, pool));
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
