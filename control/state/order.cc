#include "control/state/order.h"

#include "absl/strings/str_cat.h"
#include "control/base/result.h"
#include "dataplane/base/balance.h"

namespace apilb {

absl::Status CheckAttribute(const AttributeRule& rule, std::optional<int64_t> value) {
  if (value && rule.Allows(*value)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("'", rule.name, "' must be a whole number from ",
                                                 rule.least, " to ", rule.most));
}

absl::StatusOr<std::vector<Target>> ParseTargets(const std::vector<BackendOrder>& backends,
                                                 uint16_t default_port) {
  if (backends.size() > kMaxBackends) {
    return absl::InvalidArgumentError(
        absl::StrCat(backends.size(), " backends are too many; the limit is ", kMaxBackends));
  }
  std::vector<Target> targets;
  for (const BackendOrder& backend : backends) {
    APILB_ASSIGN_OR_RETURN(BackendSpec spec, ParseBackendSpec(backend.address, default_port));
    absl::Status status;
    ForEachAttribute(
        [&status](const AttributeRule& rule, const auto& value) {
          if (value) status.Update(CheckAttribute(rule, *value));
        },
        backend);
    if (!status.ok()) return status;
    targets.push_back({std::move(spec), backend});
  }
  return targets;
}

}  // namespace apilb
