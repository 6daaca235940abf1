#include "control/listen/local_addresses.h"

#include <ifaddrs.h>

#include <optional>

#include "control/listen/netlink.h"

namespace apilb {
namespace {

constexpr Duration kRereadPeriod = std::chrono::seconds(5);
// Backends come and go for years, and their answers must not pile up.
constexpr size_t kMaxRouteAnswers = 65536;

}  // namespace

bool LocalAddresses::Contains(const Address& address) {
  if (address.is_loopback() || address.is_wildcard()) return true;
  if (read_at_ == kNever) Read(Clock::now());
  const Address ip = address.WithPort(0);
  if (of_interfaces_.contains(ip)) return true;
  if (const auto known = routed_here_.find(ip); known != routed_here_.end()) return known->second;
  if (routed_here_.size() >= kMaxRouteAnswers) routed_here_.clear();
  const std::optional<bool> here = HasLocalRoute(ip);
  complete_ &= here.has_value();
  return routed_here_[ip] = here.value_or(false);
}

bool LocalAddresses::Refresh(Time now) {
  if (read_at_ == kNever) return false;
  const bool changed = news_.valid() && TakeAddressNews(news_.get());
  if (!changed && (complete_ || now < read_at_ + kRereadPeriod)) return false;
  Read(now);
  return true;
}

void LocalAddresses::Read(Time now) {
  read_at_ = now;
  routed_here_.clear();
  // First, so that no change falls between the reading and the news.
  if (!news_.valid()) news_ = OpenAddressNews();
  ifaddrs* first = nullptr;
  const bool listed = getifaddrs(&first) == 0;
  complete_ = listed && news_.valid();
  if (!listed) return;
  of_interfaces_.clear();
  for (const ifaddrs* item = first; item != nullptr; item = item->ifa_next) {
    if (item->ifa_addr == nullptr) continue;
    if (const auto own = Address::FromSockaddr(item->ifa_addr)) {
      of_interfaces_.insert(own->WithPort(0));
    }
  }
  freeifaddrs(first);
}

}  // namespace apilb
