#pragma once

#include <memory>
#include <vector>

#include "control/pools/pool.h"
#include "control/virtual_ip/election_report.h"
#include "dataplane/base/address.h"
#include "healthcheck/probe/prober.h"

namespace apilb {

// Decides which of the instances that are heard on the link belong to this cluster. Only those
// become backends, hear of the holder's clients, and can make the holder leave. A peer is admitted
//  - if --virtual-ip-peers lists it;
//  - if its machine is a backend of the default pool;
//  - if an apiserver on its machine, at --backend-port, verifies under the CA, whatever it answers;
//  - or if none of these can apply: there is no list and no --discover-peers, and this machine is
//    no backend. The instances then run on machines of their own, and trust the link as VRRP does.
//
// The Election remembers an admission, so it outlasts a CA that goes stale. VirtualIp owns this
// object. The caller must be the control thread or hold its lock.
class PeerAdmission {
 public:
  // `options` must outlive it.
  explicit PeerAdmission(const Options& options);

  // Probes the peers that are not admitted, and returns those that now may be. The probes wake the
  // control thread through `pool`, which is the default one.
  std::vector<ElectionReport::Peer> Advance(const ElectionReport& report, const Pool& pool);
  // Ends the probes until the next Advance. A reload needs that; see Observers::Stop.
  void StopProbes();

 private:
  std::vector<Address> Verified(const std::vector<Address>& candidates, const Pool& pool);

  const Options& options_;
  const std::vector<Address> listed_;
  std::unique_ptr<Prober> prober_;  // Null while there is nobody to probe.
  std::vector<Address> probed_;
};

}  // namespace apilb
