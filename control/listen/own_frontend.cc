#include "control/listen/own_frontend.h"

#include <algorithm>

#include "control/base/result.h"

namespace apilb {

bool Reaches(const Address& backend, const Address& frontend, LocalAddresses& local) {
  return frontend.Covers(backend) && (!frontend.is_wildcard() || local.Contains(backend));
}

absl::Status RefuseOwnFrontend(const Options& options,
                               const std::function<bool(const Address&)>& is_frontend) {
  APILB_ASSIGN_OR_RETURN(const std::vector<BackendSpec> backends, Backends(options));
  for (const BackendSpec& backend : backends) {
    if (const std::optional<Address> address = backend.address();
        address && is_frontend(*address)) {
      return absl::InvalidArgumentError(
          "--backends: " + backend.ToString() +
          " is apilb's own frontend; give --listen another address or port");
    }
  }
  return absl::OkStatus();
}

absl::Status RefuseOwnFrontend(const Options& options) {
  APILB_ASSIGN_OR_RETURN(const std::vector<FrontendSpec> frontends, Frontends(options));
  LocalAddresses local;
  return RefuseOwnFrontend(options, [&](const Address& backend) {
    return std::ranges::any_of(frontends, [&](const FrontendSpec& frontend) {
      return frontend.address && Reaches(backend, *frontend.address, local);
    });
  });
}

}  // namespace apilb
