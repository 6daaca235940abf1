// External drains are those that come from outside this process, whose issuer cannot see the health
// of this pool's backends. They apply on top of the pool's own config and orders, and neither kind
// undoes the other. Unlike the pool's own drains they are never refused. Instead they are all
// suspended while they would leave clients only worse backends.
#pragma once

#include <cstdint>

#include "control/registry/backend_table.h"
#include "control/registry/membership.h"
#include "control/registry/port_tables.h"

namespace apilb {

// Notices when the backends that external drains leave in service pass their probes but fail every
// client. Suspicion cannot notice that, since it has no working peer to compare them with.
class FailingClients {
 public:
  // Updates and returns holds(). Once true, that stays true for a minute, which is long enough for
  // Suspicion to take over. `unanswered` is the count of that name in the pool's SharedPool.
  bool Look(const Listings& listings, const BackendTable::Backends& backends, uint64_t unanswered,
            Time now);
  bool holds() const { return until_ != kLongAgo; }

 private:
  Time answered_at_ = kLongAgo;  // When any backend last answered a client.
  uint64_t unanswered_ = 0;      // The count from which the present run of failures is measured.
  Time until_ = kLongAgo;
};

// Fills in `listings.external`, and marks those backends as draining unless the drains must be
// suspended.
void ApplyExternalDrains(const Membership& membership, const BackendTable& table, bool clients_fail,
                         Listings& listings);
// Whether no other backend is usable, or a drained one is fitter than all others. The others count
// as ailing while `clients_fail`.
bool MustSuspendExternalDrains(const Listings& listings, const BackendTable& table,
                               bool clients_fail);
// Gives the backends and their extra ports the deadlines of the external drains, and clears
// deadlines that no longer apply.
void SetExternalDeadlines(const Listings& listings, BackendTable& table, PortTables& ports,
                          Time now);

}  // namespace apilb
