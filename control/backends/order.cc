#include "control/backends/order.h"

#include "absl/strings/str_cat.h"
#include "control/backends/saved_state.h"
#include "control/base/result.h"
#include "dataplane/backend_set.h"

namespace apilb {

absl::StatusOr<std::vector<Target>> ParseTargets(const std::vector<BackendOrder>& backends,
                                                 uint16_t default_port) {
  if (backends.size() > kMaxBackends) {
    return absl::InvalidArgumentError(
        absl::StrCat(backends.size(), " backends are too many; the limit is ", kMaxBackends));
  }
  std::vector<Target> targets;
  for (const BackendOrder& backend : backends) {
    APILB_ASSIGN_OR_RETURN(BackendSpec spec, ParseBackendSpec(backend.address, default_port));
    if (backend.weight && (*backend.weight < 1 || *backend.weight > kMaxWeight)) {
      return absl::InvalidArgumentError(absl::StrCat("weight must be from 1 to ", kMaxWeight));
    }
    if (backend.priority && (*backend.priority < 0 || *backend.priority > kMaxPriority)) {
      return absl::InvalidArgumentError(absl::StrCat("priority must be from 0 to ", kMaxPriority));
    }
    targets.push_back({std::move(spec), backend.weight, backend.priority});
  }
  return targets;
}

}  // namespace apilb
