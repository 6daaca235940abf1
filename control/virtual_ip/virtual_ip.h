#pragma once

#include <list>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "control/base/warnings.h"
#include "control/listen/listeners.h"
#include "control/pools/pools.h"
#include "control/status.h"
#include "control/virtual_ip/address_keeper.h"
#include "control/virtual_ip/departure.h"
#include "control/virtual_ip/peer_admission.h"
#include "control/virtual_ip/virtual_ip_memory.h"
#include "dataplane/shared/frontend.h"
#include "dataplane/worker/data_plane.h"

namespace apilb {

// A Server's part in holding --virtual-ip, and the entry point of this folder. The AddressKeeper
// runs the election on its own thread. This class does what needs the Server's other parts: it
// admits peers, makes them backends, and closes the clients of an address that moves.
//
// The Server's Parts own it, and have none without the flag. The caller must be the control thread
// or hold its lock.
class VirtualIp {
 public:
  // The parts of the Server that it works with. They must outlive it.
  struct Host {
    const Options& options;
    Log& log;
    Listeners& listeners;
    Pools& pools;
    const std::list<Frontend>& frontends;
    DataPlane& data_plane;
    std::shared_ptr<NewClients> new_clients;  // The data plane must report to it.
  };

  // Fails, with the remedy, if this machine cannot hold the addresses. It sends nothing and changes
  // nothing until Start. `memory` is empty unless this is a reload.
  static absl::StatusOr<std::unique_ptr<VirtualIp>> Open(const Host& host,
                                                         const VirtualIpMemory& memory);
  // Once started, it resets the addresses' clients and gives the addresses up at once.
  ~VirtualIp();

  // See AddressKeeper::SteerInherited.
  absl::Status SteerInherited() { return keeper_->SteerInherited(); }
  // Joins the election. The workers must be accepting clients. `ready` is what /readyz says, apart
  // from a stop.
  void Start(bool ready);
  // Call this in every turn of the control thread. Returns when to call again at the latest.
  Time Advance(bool ready, Time now);

  // Begins to move the addresses to a peer. Returns false if this instance does not hold them, and
  // fails with kFailedPrecondition if no peer would take them.
  absl::StatusOr<bool> Release();
  // Begins to give the addresses up for good. The listeners must stay open while holds() is true.
  void BeginStop() { keeper_->Stop(); }
  bool holds() const { return keeper_->report().holds; }

  // Call this before the exec of a reload. The next Advance undoes it.
  void StopProbes() { admission_.StopProbes(); }
  VirtualIpMemory memory() const { return keeper_->memory(); }

  VirtualIpStatus Status() const { return StatusOfElection(keeper_->report()); }
  void AddWarnings(Warnings& warnings) const { AddElectionWarnings(keeper_->report(), warnings); }

 private:
  VirtualIp(const Host& host, std::unique_ptr<AddressKeeper> keeper);
  void ListBackends(const ElectionReport& report);
  Time CloseClientsIfDue(const ElectionReport& report, Time now);

  const Host host_;
  const std::unique_ptr<AddressKeeper> keeper_;
  PeerAdmission admission_;
  Departure departure_;
  std::vector<Address> backends_;  // What --discover-peers last gave the default pool.
  bool started_ = false;
  bool may_have_clients_ = false;  // It has held the addresses since it last closed their clients.
};

// Fails if a reload to `options` would take addresses that are held away from their clients.
absl::Status CheckReloadKeepsAddresses(const Options& options, const VirtualIpMemory& previous);

}  // namespace apilb
