#include "control/listen/local_addresses.h"

#include <ifaddrs.h>

namespace apilb {

bool LocalAddresses::Contains(const Address& address) {
  if (address.is_loopback() || address.is_wildcard()) return true;
  if (const Time now = Clock::now(); read_at_ + std::chrono::seconds(5) <= now) {
    read_at_ = now;
    if (ifaddrs* first = nullptr; getifaddrs(&first) == 0) {
      addresses_.clear();
      for (const ifaddrs* item = first; item != nullptr; item = item->ifa_next) {
        if (item->ifa_addr == nullptr) continue;
        if (const auto own = Address::FromSockaddr(item->ifa_addr))
          addresses_.insert(own->WithPort(0));
      }
      freeifaddrs(first);
    }
  }
  return addresses_.contains(address.WithPort(0));
}

}  // namespace apilb
