#include "control/listen/own_frontend.h"

#include <algorithm>

#include "control/base/result.h"
#include "control/config/bad_flag.h"
#include "control/config/extra_ports.h"
#include "control/config/frontend_plan.h"
#include "control/config/pool_settings.h"

namespace apilb {
namespace {

absl::Status RefuseInOnePool(const PoolOptions& pool,
                             const std::function<bool(const Address&)>& is_frontend) {
  APILB_ASSIGN_OR_RETURN(const std::vector<BackendSpec> backends, Backends(pool));
  APILB_ASSIGN_OR_RETURN(const std::vector<ExtraPort> ports, ExtraPorts(pool));
  for (const BackendSpec& backend : backends) {
    const std::optional<Address> address = backend.address();
    if (!address) continue;
    for (const ExtraPort& port : ports) {
      const Address beside = address->WithPort(port.backend);
      if (is_frontend(beside)) return TakesOwnPort(beside);
    }
    if (is_frontend(*address)) {
      return BadFlag("backends", backend.ToString(),
                     " is apilb's own frontend; give --listen another address or port");
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool Reaches(const Address& backend, const Address& frontend, LocalAddresses& local) {
  return frontend.Covers(backend) && (!frontend.is_wildcard() || local.Contains(backend));
}

absl::Status RefuseOwnFrontend(const Options& options,
                               const std::function<bool(const Address&)>& is_frontend) {
  for (const PoolOptions& pool : ConfiguredPools(options)) {
    APILB_RETURN_IF_ERROR(InPool(pool.name, RefuseInOnePool(pool, is_frontend)));
  }
  return absl::OkStatus();
}

absl::Status RefuseOwnFrontend(const Options& options) {
  APILB_ASSIGN_OR_RETURN(const std::vector<PlannedFrontend> plan, PlanFrontends(options));
  LocalAddresses local;
  return RefuseOwnFrontend(options, [&](const Address& backend) {
    return std::ranges::any_of(plan, [&](const PlannedFrontend& frontend) {
      return frontend.spec.address && Reaches(backend, *frontend.spec.address, local);
    });
  });
}

}  // namespace apilb
