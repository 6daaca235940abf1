#include "control/listen/netlink.h"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdint>

#include "control/listen/netlink_request.h"

namespace apilb {
namespace {

// The most notifications that one call reads, so that a storm of route changes cannot hold up the
// caller. The socket stays readable for the rest.
constexpr int kMaxNewsAtOnce = 1024;

// The holder of a virtual address renews it and its route twice a second, which must not make every
// pool review its backends.
bool IsRenewalOfVirtualIp(const nlmsghdr& message) {
  if (message.nlmsg_type == RTM_NEWROUTE && NetlinkHead<rtmsg>(message) != nullptr) {
    return ValueOfAttribute<uint32_t>(AttributeOf<rtmsg>(message, RTA_PRIORITY)) ==
           kVirtualIpMetric;
  }
  if (message.nlmsg_type != RTM_NEWADDR || NetlinkHead<ifaddrmsg>(message) == nullptr) return false;
  const auto times =
      ValueOfAttribute<ifa_cacheinfo>(AttributeOf<ifaddrmsg>(message, IFA_CACHEINFO));
  return times.tstamp != times.cstamp && ValueOfAttribute<uint32_t>(AttributeOf<ifaddrmsg>(
                                             message, IFA_RT_PRIORITY)) == kVirtualIpMetric;
}

bool MayChangeAddresses(const nlmsghdr& message) {
  if (IsRenewalOfVirtualIp(message)) return false;
  // A node's routes to pods change all the time, and are never local ones.
  const bool of_route = message.nlmsg_type == RTM_NEWROUTE || message.nlmsg_type == RTM_DELROUTE;
  const rtmsg* route = of_route ? NetlinkHead<rtmsg>(message) : nullptr;
  return route == nullptr || route->rtm_type == RTN_LOCAL || route->rtm_table == RT_TABLE_LOCAL;
}

}  // namespace

Descriptor OpenAddressNews() {
  return OpenNetlink(NETLINK_ROUTE, RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR | RTMGRP_IPV4_ROUTE |
                                        RTMGRP_IPV6_ROUTE);
}

bool TakeAddressNews(int news) {
  bool changed = false;
  for (int i = 0; i < kMaxNewsAtOnce; ++i) {
    const int error = ReceiveNetlink(
        news, [&changed](const nlmsghdr& message) { changed |= MayChangeAddresses(message); });
    if (error != 0 && error != ENOBUFS) break;
    changed |= error == ENOBUFS;  // The kernel has dropped notifications.
  }
  return changed;
}

std::optional<bool> HasLocalRoute(const Address& address) {
  NetlinkRequest request;
  request.Add(RTM_GETROUTE, 0,
              rtmsg{.rtm_family = static_cast<uint8_t>(address.family()),
                    .rtm_dst_len = static_cast<uint8_t>(8 * address.ip_bytes().size())});
  request.PutBytes(RTA_DST, address.ip_bytes());
  // With no route at all, the kernel answers with an error.
  bool local = false;
  const auto outcome = request.Send(NETLINK_ROUTE, [&local](const nlmsghdr& answer) {
    const rtmsg* route = NetlinkHead<rtmsg>(answer);
    local = route != nullptr && route->rtm_type == RTN_LOCAL;
  });
  return outcome.asked ? std::optional(local) : std::nullopt;
}

}  // namespace apilb
