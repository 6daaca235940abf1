#pragma once

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "dataplane/base/address.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

class WildcardGuard;

// Has the kernel hand apilb the connections to one virtual address and port, although an apiserver
// listens on that port of every address. It attaches an sk_lookup BPF program to the network
// namespace, which the kernel detaches when the last descriptor of its link is closed. One thread
// at a time may use it.
//
// Call Take before adding the address, Renew with each renewal, and Leave after removing it. So an
// instance that stands by or is blocked takes nobody's connections.
//
// For a reload, keep link() and the listener open across the exec, and call neither Leave nor the
// destructor. The new process calls Open, then Take if it holds the address, and only then closes
// the link that it inherited. Both programs choose the same listener meanwhile.
class PortSteering {
 public:
  // Takes no connection yet, so a rehearsal may call it. `listener` is from ListenForSteering, and
  // must stay open while connections are taken. An error names the missing capability or kernel
  // feature, and the remedy.
  static absl::StatusOr<std::unique_ptr<PortSteering>> Open(const Address& address, int listener);
  ~PortSteering();

  // New connections go to the listener from here on.
  absl::Status Take();
  // Keeps the apiserver from getting the connections if this process is killed, for as long as the
  // address outlives it. See WildcardGuard.
  void Renew();
  // New connections go to whatever else listens on the port. Accepted ones stay.
  void Leave();

  int link() const { return link_.get(); }
  // Not OK if what Renew renews could not be set up, which is known shortly after Take. Steering
  // works all the same, so this calls for a warning.
  absl::Status guard_status() const;

 private:
  PortSteering(int listener, Descriptor map, Descriptor link, std::unique_ptr<WildcardGuard> guard);

  int listener_;
  Descriptor map_;  // A socket map with one slot, which holds the listener or nothing.
  Descriptor link_;
  std::unique_ptr<WildcardGuard> guard_;
};

}  // namespace apilb
