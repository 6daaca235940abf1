#include "control/config/service_flags.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "control/base/text.h"
#include "control/config/bad_flag.h"
#include "control/config/pool_settings.h"

namespace apilb {
namespace {

constexpr size_t kMaxSelectorBytes = 1024;

}  // namespace

std::string FillServicePattern(std::string_view pattern, const std::string& pool) {
  const size_t dot = pool.find('.');
  std::string filled =
      absl::StrReplaceAll(absl::AsciiStrToLower(std::string(pattern)),
                          {{"{namespace}", pool.substr(0, dot)}, {"{name}", pool.substr(dot + 1)}});
  if (filled.ends_with('.')) filled.pop_back();
  return filled;
}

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
  if (ParseServerName(FillServicePattern(text, "a.b")).ok()) return absl::OkStatus();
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

}  // namespace apilb
