#pragma once

#include <set>

#include "dataplane/address.h"
#include "dataplane/clock.h"

namespace apilb {

// The IP addresses of this host. They are read when first needed, and again once 5 s old.
class LocalAddresses {
 public:
  // Whatever the port.
  bool Contains(const Address& address);

 private:
  std::set<Address> addresses_;
  Time read_at_ = kLongAgo;
};

}  // namespace apilb
