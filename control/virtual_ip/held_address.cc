#include "control/virtual_ip/held_address.h"

#include <net/if.h>
#include <net/if_arp.h>

// The kernel's headers must follow the C library's, whose definitions they then leave out.
#include <linux/rtnetlink.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "control/base/files.h"
#include "control/base/result.h"
#include "control/base/text.h"
#include "control/listen/netlink.h"
#include "control/listen/netlink_request.h"

namespace apilb {
namespace {

constexpr uint32_t kLifetimeSeconds = HeldAddress::kLifetime.count();
// The kernel gives up a listing of addresses when they change meanwhile.
constexpr int kListingTries = 16;
constexpr int kMostNewsAtOnce = 1024;

// One address of one interface, as the kernel describes it.
struct InterfaceAddress {
  Address local;
  Address peer;  // The prefix applies to this. It equals `local` on all but point-to-point links.
  ifaddrmsg head{};
  uint32_t metric = 0;
  ifa_cacheinfo lifetimes{};

  int index() const { return static_cast<int>(head.ifa_index); }
  bool is_secondary() const { return (head.ifa_flags & IFA_F_SECONDARY) != 0; }
  bool is_usable() const { return (head.ifa_flags & (IFA_F_TENTATIVE | IFA_F_DADFAILED)) == 0; }
  bool is_apilbs() const {
    return metric == kVirtualIpMetric && lifetimes.ifa_valid <= kLifetimeSeconds;
  }

  bool NetworkHolds(const Address& address) const {
    for (size_t bit = 0; bit < head.ifa_prefixlen; ++bit) {
      const int differences = peer.ip_bytes()[bit / 8] ^ address.ip_bytes()[bit / 8];
      if ((differences & (0x80 >> bit % 8)) != 0) return false;
    }
    return true;
  }
};

std::optional<Address> IpOfAttribute(std::span<const uint8_t> bytes) {
  if (bytes.size() != 4 && bytes.size() != 16) return std::nullopt;
  Address::Bytes ip = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  std::copy_backward(bytes.begin(), bytes.end(), ip.end());
  return Address(ip, 0);
}

std::optional<InterfaceAddress> ReadInterfaceAddress(const nlmsghdr& message, int family) {
  const auto* head = NetlinkHead<ifaddrmsg>(message);
  if (head == nullptr || head->ifa_family != family) return std::nullopt;
  const auto attribute = [&](uint16_t type) { return AttributeOf<ifaddrmsg>(message, type); };
  const std::optional<Address> peer = IpOfAttribute(attribute(IFA_ADDRESS));
  if (!peer || peer->family() != family) return std::nullopt;
  return InterfaceAddress{.local = IpOfAttribute(attribute(IFA_LOCAL)).value_or(*peer),
                          .peer = *peer,
                          .head = *head,
                          .metric = ValueOfAttribute<uint32_t>(attribute(IFA_RT_PRIORITY)),
                          .lifetimes = ValueOfAttribute<ifa_cacheinfo>(attribute(IFA_CACHEINFO))};
}

// Lists the addresses of one family, on each interface from the oldest to the newest.
absl::StatusOr<std::vector<InterfaceAddress>> ListInterfaceAddresses(int family) {
  NetlinkRequest request;
  request.Add(RTM_GETADDR, NLM_F_DUMP, ifaddrmsg{.ifa_family = static_cast<uint8_t>(family)});
  int error = EINTR;
  for (int i = 0; i < kListingTries && error == EINTR; ++i) {
    std::vector<InterfaceAddress> all;
    const auto collect = [&](const nlmsghdr& message) {
      if (const auto one = ReadInterfaceAddress(message, family)) all.push_back(*one);
    };
    error = request.Send(NETLINK_ROUTE, collect).error;
    if (family == AF_INET6) std::reverse(all.begin(), all.end());
    if (error == 0) return all;
  }
  return absl::UnavailableError(absl::StrCat("cannot list this machine's addresses over netlink: ",
                                             std::generic_category().message(error)));
}

struct LinkDescription {
  NetworkInterface interface;  // Without addresses.
  bool is_ethernet = false;    // Its neighbours find it by ARP or neighbour discovery.
};

// Looks a link up by `name` if `index` is 0.
std::optional<LinkDescription> DescribeLink(int index, const std::string& name = "") {
  if (name.size() >= IFNAMSIZ) return std::nullopt;
  NetlinkRequest request;
  request.Add(RTM_GETLINK, 0, ifinfomsg{.ifi_index = index});
  if (index == 0) request.PutText(IFLA_IFNAME, name);
  std::optional<LinkDescription> link;
  request.Send(NETLINK_ROUTE, [&link](const nlmsghdr& message) {
    const auto* head = NetlinkHead<ifinfomsg>(message);
    if (head == nullptr) return;
    const auto text = AttributeOf<ifinfomsg>(message, IFLA_IFNAME);
    link = LinkDescription{
        .interface = {.index = head->ifi_index,
                      .name = std::string(text.begin(), std::find(text.begin(), text.end(), 0)),
                      .mac = ValueOfAttribute<MacAddress>(
                          AttributeOf<ifinfomsg>(message, IFLA_ADDRESS)),
                      // Unlike IFF_RUNNING, IFLA_CARRIER does not lag behind by up to a second.
                      .has_carrier = (head->ifi_flags & IFF_UP) != 0 &&
                                     ValueOfAttribute<uint8_t>(
                                         AttributeOf<ifinfomsg>(message, IFLA_CARRIER)) != 0},
        .is_ethernet = head->ifi_type == ARPHRD_ETHER && (head->ifi_flags & IFF_NOARP) == 0};
  });
  return link;
}

// Returns the interface on which `address` is reached without a gateway, or 0.
int InterfaceOfDirectRoute(const Address& address) {
  NetlinkRequest request;
  request.Add(RTM_GETROUTE, 0,
              rtmsg{.rtm_family = static_cast<uint8_t>(address.family()),
                    .rtm_dst_len = static_cast<uint8_t>(8 * address.ip_bytes().size()),
                    .rtm_flags = RTM_F_FIB_MATCH});
  request.PutBytes(RTA_DST, address.ip_bytes());
  int index = 0;
  request.Send(NETLINK_ROUTE, [&index](const nlmsghdr& message) {
    if (NetlinkHead<rtmsg>(message) != nullptr &&
        AttributeOf<rtmsg>(message, RTA_GATEWAY).empty() &&
        AttributeOf<rtmsg>(message, RTA_VIA).empty()) {
      index = ValueOfAttribute<int>(AttributeOf<rtmsg>(message, RTA_OIF));
    }
  });
  return index;
}

bool MayBeMachinesOwn(const InterfaceAddress& one, const Address& virtual_ip) {
  return one.local != virtual_ip && !one.is_apilbs() && one.is_usable() &&
         (one.head.ifa_scope < RT_SCOPE_LINK || one.NetworkHolds(virtual_ip));
}

// The Ethernet link with the narrowest network that holds `address`.
std::optional<LinkDescription> LinkOfNetwork(const std::vector<InterfaceAddress>& all,
                                             const Address& address) {
  std::optional<LinkDescription> best;
  int best_prefix = -1;
  for (const InterfaceAddress& one : all) {
    if (one.head.ifa_prefixlen <= best_prefix || !MayBeMachinesOwn(one, address) ||
        !one.NetworkHolds(address)) {
      continue;
    }
    if (auto link = DescribeLink(one.index()); link && link->is_ethernet) {
      best = std::move(link);
      best_prefix = one.head.ifa_prefixlen;
    }
  }
  if (best) return best;
  // DHCPv6 gives an address without a prefix, and only a route then shows the network.
  const int index = InterfaceOfDirectRoute(address);
  if (index != 0) best = DescribeLink(index);
  return best && best->is_ethernet ? best : std::nullopt;
}

// This machine's address on an interface, beside which `virtual_ip` is held. Null if it has none.
const InterfaceAddress* MachinesOwnAddress(const std::vector<InterfaceAddress>& all, int index,
                                           const Address& virtual_ip) {
  const auto rank = [&virtual_ip](const InterfaceAddress& one) {
    // For IPv6, the flag of a secondary address marks a temporary one.
    return std::tuple(one.NetworkHolds(virtual_ip), !one.is_secondary(),
                      (one.head.ifa_flags & IFA_F_DEPRECATED) == 0);
  };
  const InterfaceAddress* best = nullptr;
  for (const InterfaceAddress& one : all) {
    if (one.index() != index || !MayBeMachinesOwn(one, virtual_ip)) continue;
    if (best == nullptr || rank(one) > rank(*best)) best = &one;
  }
  return best;
}

// How `virtual_ip` is put on the interface that has `own`.
//
// On IPv4 it is a secondary address of `own`. The kernel then lists it after `own`, never chooses
// it as a source, and gives its local route the source `own`. An address outside the network
// becomes a secondary one by naming that network as its peer.
//
// On IPv6 it is deprecated, so that it is no source for other destinations. SetLocalRoute covers
// the address itself.
InterfaceAddress PlanAddress(const Address& virtual_ip, const InterfaceAddress& own) {
  InterfaceAddress planned{.local = virtual_ip,
                           .peer = virtual_ip,
                           .head = own.head,
                           .metric = kVirtualIpMetric,
                           .lifetimes = {.ifa_valid = kLifetimeSeconds}};
  if (virtual_ip.family() == AF_INET) {
    planned.head.ifa_flags = 0;
    planned.lifetimes.ifa_prefered = kLifetimeSeconds;
    if (!own.NetworkHolds(virtual_ip)) planned.peer = own.peer;
  } else {
    planned.head.ifa_flags = IFA_F_NODAD;  // The election has probed for it already.
    planned.head.ifa_prefixlen = 128;
  }
  return planned;
}

// Whether apilb's address is as `planned`. An IPv4 address stops being a secondary one when the
// machine's own is deleted, as by a DHCP client.
bool IsAsPlanned(const InterfaceAddress& held, const InterfaceAddress& planned) {
  return held.index() == planned.index() && held.peer == planned.peer &&
         held.head.ifa_prefixlen == planned.head.ifa_prefixlen &&
         (held.local.family() == AF_INET6 || held.is_secondary());
}

// Returns 0 or an errno.
int ChangeAddress(uint16_t type, uint16_t flags, const InterfaceAddress& one) {
  NetlinkRequest request;
  request.Add(type, flags, one.head);
  request.PutBytes(IFA_LOCAL, one.local.ip_bytes());
  request.PutBytes(IFA_ADDRESS, one.peer.ip_bytes());
  if (type == RTM_NEWADDR) {
    request.Put(IFA_CACHEINFO, one.lifetimes);
    request.Put(IFA_RT_PRIORITY, one.metric);
    if (one.is_apilbs() && one.local.family() == AF_INET6) {
      request.Put(IFA_FLAGS, uint32_t{one.head.ifa_flags} | IFA_F_NOPREFIXROUTE);
    }
  }
  return request.Send(NETLINK_ROUTE).error;
}

void AddLocalRouteMessage(NetlinkRequest& request, uint16_t type, uint16_t flags,
                          const Address& ipv6, uint8_t protocol, uint8_t table = RT_TABLE_LOCAL) {
  request.Add(type, flags,
              rtmsg{.rtm_family = AF_INET6,
                    .rtm_dst_len = 128,
                    .rtm_table = table,
                    .rtm_protocol = protocol,
                    .rtm_type = RTN_LOCAL});
  request.PutBytes(RTA_DST, ipv6.ip_bytes());
}

// With the kernel's local route, a client on this machine that dials an IPv6 address gets the same
// address as its source. So apilb adds a route that names the source `own`, and expires with the
// address. No route can outrank the kernel's, which DeleteKernelsLocalRoute therefore removes.
int SetLocalRoute(const Address& ipv6, const InterfaceAddress& own,
                  uint8_t table = RT_TABLE_LOCAL) {
  NetlinkRequest request;
  AddLocalRouteMessage(request, RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, ipv6, RTPROT_STATIC,
                       table);
  request.Put(RTA_PRIORITY, kVirtualIpMetric);
  request.Put(RTA_OIF, own.index());
  request.PutBytes(RTA_PREFSRC, own.local.ip_bytes());
  request.Put(RTA_EXPIRES, kLifetimeSeconds);
  return request.Send(NETLINK_ROUTE).error;
}

void DeleteOwnLocalRoute(const Address& ipv6, uint8_t table = RT_TABLE_LOCAL) {
  NetlinkRequest request;
  AddLocalRouteMessage(request, RTM_DELROUTE, 0, ipv6, RTPROT_STATIC, table);
  request.Put(RTA_PRIORITY, kVirtualIpMetric);
  request.Send(NETLINK_ROUTE);
}

// A socket keeps its IPv6 route until the table of that route changes. A client on this machine
// would therefore go on sending to the former holder, and never get its reset from this one.
void DropCachedRoutes(const Address& ipv6, const InterfaceAddress& own) {
  SetLocalRoute(ipv6, own, RT_TABLE_MAIN);
  DeleteOwnLocalRoute(ipv6, RT_TABLE_MAIN);
}

// The kernel adds its route a moment after the address, so this waits if the address `is_new`.
void DeleteKernelsLocalRoute(const Address& ipv6, int index, bool is_new) {
  NetlinkRequest request;
  AddLocalRouteMessage(request, RTM_DELROUTE, 0, ipv6, RTPROT_KERNEL);
  request.Put(RTA_OIF, index);
  for (int i = 0; request.Send(NETLINK_ROUTE).error == ESRCH && is_new && i < 20; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

// Another program may make apilb's IPv6 address its own with `ip address replace`. The address then
// still has apilb's metric and lacks the kernel's local route. Adding it afresh repairs both.
void RepairIfTakenOver(InterfaceAddress other) {
  if (other.local.family() != AF_INET6 || other.metric != kVirtualIpMetric) return;
  if (ChangeAddress(RTM_DELADDR, 0, other) != 0) return;
  other.metric = 0;
  other.head.ifa_flags = IFA_F_NODAD;
  ChangeAddress(RTM_NEWADDR, NLM_F_CREATE | NLM_F_EXCL, other);
}

absl::Status CannotChange(const char* verb, const Address& address, int error) {
  return absl::UnavailableError(absl::StrCat("cannot ", verb, " the address ", address.ip(), ": ",
                                             std::generic_category().message(error)));
}

absl::Status LacksOwnAddress(const std::string& interface, const Address& address) {
  return absl::NotFoundError(absl::StrCat(
      "the interface ", interface, " has no ", address.family() == AF_INET ? "IPv4" : "IPv6",
      " address of its own; give it one, or name another with --virtual-ip-interface"));
}

}  // namespace

absl::StatusOr<NetworkInterface> FindInterface(const Address& address, const std::string& name) {
  const Address ip = address.WithPort(0);
  APILB_ASSIGN_OR_RETURN(const auto all, ListInterfaceAddresses(ip.family()));
  const auto link = name.empty() ? LinkOfNetwork(all, ip) : DescribeLink(0, name);
  if (!link && name.empty()) {
    return absl::NotFoundError(
        absl::StrCat("no Ethernet interface of this machine is in a network that holds ", ip.ip(),
                     "; choose an address in the machines' own network, or name the interface with "
                     "--virtual-ip-interface"));
  }
  if (!link) {
    return absl::NotFoundError(absl::StrCat("this machine has no interface ", Quoted(name),
                                            "; correct --virtual-ip-interface, or leave it out"));
  }
  NetworkInterface found = link->interface;
  if (!link->is_ethernet) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the interface ", found.name, " is not an Ethernet link with ARP, which a virtual IP ",
        "needs; name another with --virtual-ip-interface"));
  }
  const InterfaceAddress* own = MachinesOwnAddress(all, found.index, ip);
  if (own == nullptr) return LacksOwnAddress(found.name, ip);
  found.own = own->local;
  for (const InterfaceAddress& one : all) {
    if (ip.family() == AF_INET6 && !found.link_local && one.index() == found.index &&
        one.head.ifa_scope == RT_SCOPE_LINK && one.is_usable()) {
      found.link_local = one.local;
    }
  }
  return found;
}

HeldAddress::HeldAddress(const Address& address, Descriptor news)
    : address_(address.WithPort(0)), news_(std::move(news)) {}

absl::StatusOr<HeldAddress> HeldAddress::Open(const Address& address) {
  const bool is_ipv4 = address.family() == AF_INET;
  Descriptor news =
      OpenNetlink(NETLINK_ROUTE, RTMGRP_LINK | (is_ipv4 ? RTMGRP_IPV4_IFADDR : RTMGRP_IPV6_IFADDR));
  if (!news.valid()) return ErrnoError("--virtual-ip needs sockets of the family AF_NETLINK");
  // The kernel checks the capability before it finds that this request names no address.
  NetlinkRequest request;
  request.Add(RTM_NEWADDR, 0, ifaddrmsg{.ifa_family = static_cast<uint8_t>(address.family())});
  if (request.Send(NETLINK_ROUTE).error == EPERM) {
    return absl::FailedPreconditionError(absl::StrCat("--virtual-ip needs CAP_NET_ADMIN to add ",
                                                      address.ip(), "; grant that capability"));
  }
  return HeldAddress(address, std::move(news));
}

absl::StatusOr<AddressPresence> HeldAddress::Look() const {
  APILB_ASSIGN_OR_RETURN(const auto all, ListInterfaceAddresses(address_.family()));
  const InterfaceAddress* found = nullptr;
  for (const InterfaceAddress& one : all) {
    if (one.local == address_ && (found == nullptr || found->is_apilbs())) found = &one;
  }
  if (found == nullptr) return AddressPresence{};
  const std::optional<LinkDescription> link = DescribeLink(found->index());
  return AddressPresence{
      .owner = found->is_apilbs() ? AddressPresence::Owner::kApilb : AddressPresence::Owner::kOther,
      .interface = link ? link->interface.name : ""};
}

absl::Status HeldAddress::Add(const NetworkInterface& interface) {
  return Hold(interface, /*may_add=*/true);
}

absl::Status HeldAddress::Renew(const NetworkInterface& interface) {
  return Hold(interface, /*may_add=*/false);
}

absl::Status HeldAddress::Hold(const NetworkInterface& interface, bool may_add) {
  APILB_ASSIGN_OR_RETURN(const auto all, ListInterfaceAddresses(address_.family()));
  const InterfaceAddress* held = nullptr;
  for (const InterfaceAddress& one : all) {
    if (one.local != address_) continue;
    if (!one.is_apilbs()) {
      RepairIfTakenOver(one);
      return absl::AlreadyExistsError(
          absl::StrCat(address_.ip(), " is on this machine, and apilb did not add it"));
    }
    held = &one;
  }
  if (held == nullptr && !may_add) {
    return absl::NotFoundError(absl::StrCat(address_.ip(), " has expired or was deleted"));
  }
  const InterfaceAddress* own = MachinesOwnAddress(all, interface.index, address_);
  if (held != nullptr && (own == nullptr || !IsAsPlanned(*held, PlanAddress(address_, *own)))) {
    ChangeAddress(RTM_DELADDR, 0, *std::exchange(held, nullptr));
  }
  if (own == nullptr) return LacksOwnAddress(interface.name, address_);

  const bool is_new = held == nullptr;
  const uint16_t flags = is_new ? NLM_F_CREATE | NLM_F_EXCL : NLM_F_REPLACE;
  if (const int error = ChangeAddress(RTM_NEWADDR, flags, PlanAddress(address_, *own))) {
    return CannotChange(is_new ? "add" : "renew", address_, error);
  }
  if (address_.family() == AF_INET6) {
    if (const int error = SetLocalRoute(address_, *own)) {
      return CannotChange("route", address_, error);
    }
    DeleteKernelsLocalRoute(address_, interface.index, is_new);
    if (is_new) DropCachedRoutes(address_, *own);
  }
  return absl::OkStatus();
}

absl::Status HeldAddress::Remove() {
  APILB_ASSIGN_OR_RETURN(const auto all, ListInterfaceAddresses(address_.family()));
  absl::Status status;
  for (const InterfaceAddress& one : all) {
    if (one.local != address_) continue;
    if (!one.is_apilbs()) {
      RepairIfTakenOver(one);
    } else if (const int error = ChangeAddress(RTM_DELADDR, 0, one);
               error != 0 && error != EADDRNOTAVAIL && error != ENODEV) {
      status = CannotChange("remove", address_, error);
    }
  }
  if (address_.family() == AF_INET6) DeleteOwnLocalRoute(address_);
  return status;
}

bool HeldAddress::TakeNews() {
  bool changed = false;
  const auto note = [&](const nlmsghdr& message) {
    const auto one = message.nlmsg_type == RTM_NEWADDR
                         ? ReadInterfaceAddress(message, address_.family())
                         : std::nullopt;
    const bool is_renewal = one && one->local == address_ && one->is_apilbs() &&
                            (address_.family() == AF_INET6 || one->is_secondary());
    changed |= !is_renewal;
  };
  for (int i = 0; i < kMostNewsAtOnce; ++i) {
    const int error = ReceiveNetlink(news_.get(), note);
    if (error != 0 && error != ENOBUFS) break;
    changed |= error == ENOBUFS;  // The kernel has dropped notifications.
  }
  return changed;
}

}  // namespace apilb
