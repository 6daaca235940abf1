#pragma once

#include <functional>
#include <future>
#include <mutex>

#include "absl/status/status.h"
#include "control/virtual_ip/clients/prod.h"
#include "dataplane/base/address.h"

namespace apilb {

// A killed apilb's steering ends at once, but its address stays for up to 3 s. Its clients dial
// again meanwhile, and would reach the apiserver on the wildcard address. No peer would hear of
// those connections, so nobody would reset them when the address moves.
//
// The guard is an nftables table that refuses a connection to the virtual address and port if a
// wildcard listener would get it. It acts only for a little longer than the address's lifetime
// after the last Renew, so the table that a killed apilb leaves behind does nothing. Renew sends a
// packet over the loopback, which a rule notes in a set with a timeout. Changing the set directly
// would make other programs, such as kube-proxy, begin their own changes again.
//
// One thread at a time may use it. Changes to nftables wait for those of other programs, so they
// run on a thread of their own, in order.
class WildcardGuard {
 public:
  WildcardGuard(const Address& address, Prodder prodder);
  ~WildcardGuard();  // Lowers the guard, and waits for that.

  void Raise();
  void Renew();
  void Lower();

  // Why the latest Raise failed, if it has.
  absl::Status status() const;

 private:
  void Enqueue(std::function<void()> change);

  const Address address_;
  bool raised_ = false;
  std::shared_future<void> changes_;

  mutable std::mutex mutex_;  // Guards the members below.
  Prodder prodder_;
  bool installed_ = false;
  absl::Status status_;
};

}  // namespace apilb
