#include "dataplane/connection/routing.h"

#include <algorithm>
#include <optional>
#include <string>

#include "dataplane/connection/context.h"
#include "dataplane/wire/server_name.h"

namespace apilb {
namespace {

// `share` is the most clients of that frontend that the pool may hold.
Admission AdmitTo(SharedPool& pool, const Frontend& frontend, uint32_t share,
                  const Applicant& applicant) {
  const auto& [context, client, socket] = applicant;
  if (!client.MayEnter(context, pool, socket)) return CloseReason::kNotAllowed;
  const Occupancy occupancy = pool.OccupancyOf(frontend.lane(), share);
  const bool admitted = occupancy.free > 0 && client.MayTakePlace(context, occupancy, socket) &&
                        pool.Admit(frontend.lane());
  pool.Count(admitted ? PoolEvent::kAdmit : PoolEvent::kShed);
  return admitted ? Admission(&pool) : CloseReason::kPoolFull;
}

}  // namespace

bool RoutesByName(const Frontend& frontend, int worker) {
  const Frontend::Routing& routing = frontend.routing();
  if (routing.routes == nullptr) return false;
  const FrontendBits waiting = PublishedRoutes::View(*routing.routes, worker)->frontends;
  return routing.closed ? waiting != 0 : (waiting & routing.bit) != 0;
}

bool IsCrowded(Frontend& frontend) { return frontend.waiting() > frontend.room(); }

bool TakePlaceForSilent(SharedPool& pool, uint32_t local_ports) {
  constexpr uint32_t kMostSilent = 1024;
  const uint32_t most = std::clamp(std::min(pool.most_silent(), local_ports / 4), 1U, kMostSilent);
  uint32_t taken = pool.silent();
  while (taken < most && !pool.silent().compare_exchange_weak(taken, taken + 1)) {
  }
  return taken < most;
}

Occupancy OccupancyOf(Frontend& frontend, int workers, bool counts_as_silent) {
  int yielding = counts_as_silent ? 0 : 1;
  for (int worker = 0; worker < workers; ++worker) yielding += frontend.silent(worker);
  const uint32_t all = frontend.connections();
  const uint32_t not_taken = std::clamp<int64_t>(yielding, 1, std::max(all, 1U));
  return {all - std::min(all, not_taken), frontend.room() + not_taken};
}

Admission AdmitDirectly(const Frontend& frontend, const Applicant& applicant) {
  return AdmitTo(frontend.backends(), frontend, UINT32_MAX, applicant);
}

Admission AdmitByName(Frontend& frontend, std::string_view bytes, const Applicant& applicant) {
  const std::optional<std::string> name = ServerNameIn(bytes);
  if (!name) return CloseReason::kUnmatched;
  // The view keeps the pool alive until it counts this client.
  const PublishedRoutes::View routes(*frontend.routing().routes, applicant.context.worker);
  SharedPool* pool = routes->Find(*name, frontend.routing().bit);
  // The name may have been routed on this frontend before it was closed.
  const bool in_doubt = frontend.routing().closed && pool != routes->Find(*name, kAllFrontends);
  if (pool == nullptr || in_doubt) return CloseReason::kUnmatched;
  // A pool may hold as many as no pool holds yet. So a flood stops at half, and an even share of
  // the other half is left for each.
  const uint32_t room = frontend.room();
  const uint32_t even_share = (frontend.connections() + room) / (2 * routes->pools);
  const uint32_t share = std::max(room + frontend.waiting(), even_share);
  return AdmitTo(*pool, frontend, routes->pools > 1 ? share : UINT32_MAX, applicant);
}

}  // namespace apilb
