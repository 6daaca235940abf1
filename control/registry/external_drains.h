// External drains are those that come from outside this process, whose issuer cannot see the health
// of this pool's backends. They apply on top of the pool's own config and orders, and neither kind
// undoes the other. Unlike the pool's own drains they are never refused. Instead they are all
// suspended while they would leave clients only worse backends.
#pragma once

#include "control/registry/backend_table.h"
#include "control/registry/membership.h"
#include "control/registry/port_tables.h"

namespace apilb {

// Fills in `listings.external`, and marks those backends as draining unless the drains must be
// suspended.
void ApplyExternalDrains(const Membership& membership, const BackendTable& table,
                         Listings& listings);
// Whether no other backend is usable, or a drained one is fitter than all others.
bool MustSuspendExternalDrains(const Listings& listings, const BackendTable& table);
// Gives the backends and their extra ports the deadlines of the external drains, and clears
// deadlines that no longer apply.
void SetExternalDeadlines(const Listings& listings, BackendTable& table, PortTables& ports,
                          Time now);

}  // namespace apilb
