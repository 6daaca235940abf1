#pragma once

#include <map>
#include <set>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

// The IP addresses of this host: those of its interfaces, and those that a local route covers. From
// the first question that needs them, it listens for the kernel's news of changes.
class LocalAddresses {
 public:
  // Whatever the port.
  bool Contains(const Address& address);

  // Takes in the news, and returns whether Contains may now answer otherwise. Where the kernel
  // gives none, or a reading has failed, it reads again every 5 s.
  bool Refresh(Time now);
  // Readable when Refresh is due. -1 if there is none.
  int news_socket() const { return news_.get(); }

 private:
  void Read(Time now);

  Descriptor news_;
  std::set<Address> of_interfaces_;
  std::map<Address, bool> routed_here_;  // The kernel's answers since the last reading.
  Time read_at_ = kNever;
  bool complete_ = false;  // Nothing has failed since the last reading began.
};

}  // namespace apilb
