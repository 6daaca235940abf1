// Lays a fleet's drains over what one instance's own config and orders say.
#pragma once

#include <cstdint>

#include "control/registry/backend_table.h"
#include "control/registry/membership.h"
#include "control/registry/port_tables.h"

namespace apilb {

// Notices when the backends that a fleet's drains leave pass their probes and fail every client.
// Suspicion cannot, since it has no peer to judge them by.
class FailingClients {
 public:
  // Returns `holds`, which then stays on long enough for suspicion to take over. `unanswered` is
  // that of the pool's SharedPool.
  bool Look(const Listings& listings, const BackendTable::Backends& backends, uint64_t unanswered,
            Time now);
  bool holds() const { return until_ != kLongAgo; }

 private:
  Time answered_at_ = kLongAgo;
  uint64_t unanswered_ = 0;  // As of that answer.
  Time until_ = kLongAgo;
};

// Fills in `listings.fleet`, and drains those backends unless that would strand the clients.
void ApplyFleetDrains(const Membership& membership, const BackendTable& table, bool clients_fail,
                      Listings& listings);
// Whether no other backend is usable, or a drained one is fitter than all others. The others count
// as ailing while `clients_fail`.
bool MustSuspendFleetDrains(const Listings& listings, const BackendTable& table, bool clients_fail);
// Gives the backends and their extra ports the fleet's deadlines, or takes those away.
void SetFleetDeadlines(const Listings& listings, BackendTable& table, PortTables& ports, Time now);

}  // namespace apilb
