#include "control/listen/transparent_routes.h"

#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>

#include <cerrno>
#include <set>
#include <string>

#include "control/base/files.h"
#include "control/base/result.h"
#include "control/config/extra_ports.h"
#include "control/config/pool_settings.h"
#include "control/listen/netlink.h"
#include "control/listen/netlink_request.h"
#include "dataplane/base/networks.h"

namespace apilb {
namespace {

// The routing rules come early, since no other rule should route the backends' replies to apilb.
constexpr uint32_t kRulePriority = 64;

constexpr uint16_t kCreateAndAcknowledge = NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL;

absl::Status SendRoutingChange(const NetlinkRequest& request, const std::string& what) {
  errno = request.Send(NETLINK_ROUTE).error;
  if (errno == 0 || errno == EEXIST) return absl::OkStatus();
  if (errno != EPERM) return ErrnoError("cannot add " + what);
  return absl::PermissionDeniedError("adding routes takes root, or CAP_NET_ADMIN");
}

// systemd-networkd removes the routes and rules of others, unless they are marked as the kernel's.
absl::Status AddLocalRoute(const Address& address, bool is_default, uint32_t table) {
  NetlinkRequest request;
  request.Add(RTM_NEWROUTE, kCreateAndAcknowledge,
              rtmsg{.rtm_family = static_cast<uint8_t>(address.family()),
                    .rtm_dst_len = static_cast<uint8_t>(is_default ? 0 : Network::BitsOf(address)),
                    .rtm_protocol = RTPROT_KERNEL,
                    .rtm_scope = RT_SCOPE_HOST,
                    .rtm_type = RTN_LOCAL});
  if (!is_default) request.PutBytes(RTA_DST, address.ip_bytes());
  request.Put(RTA_TABLE, table);
  request.Put(RTA_OIF, if_nametoindex("lo"));
  return SendRoutingChange(request, "the route for " + address.ip());
}

// Adds the routing rule for packets that this host sends from `source`. Port 0 matches any port.
absl::Status AddReplyRule(const Address& source) {
  NetlinkRequest request;
  request.Add(RTM_NEWRULE, kCreateAndAcknowledge,
              fib_rule_hdr{.family = static_cast<uint8_t>(source.family()),
                           .src_len = static_cast<uint8_t>(Network::BitsOf(source)),
                           .action = FR_ACT_TO_TBL});
  request.PutBytes(FRA_SRC, source.ip_bytes());
  request.PutText(FRA_IIFNAME, "lo");
  request.Put(FRA_PRIORITY, kRulePriority);
  request.Put(FRA_TABLE, kTransparentTable);
  request.Put(FRA_PROTOCOL, uint8_t{RTPROT_KERNEL});
  if (source.port() != 0) {
    const fib_rule_port_range ports{source.port(), source.port()};
    request.Put(FRA_IP_PROTO, uint8_t{IPPROTO_TCP});
    request.Put(FRA_SPORT_RANGE, ports);
  }
  return SendRoutingChange(request, "the rule for " + source.ip());
}

void AddLoopbackBackends(const PoolOptions& pool, std::set<Address>& found) {
  if (!pool.transparent) return;
  const std::vector<BackendSpec> backends = Backends(pool).value();
  const std::vector<ExtraPort> ports = ExtraPorts(pool).value();
  for (const BackendSpec& backend : backends) {
    for (const char* ip : {"127.0.0.1", "::1"}) {
      const auto address = Address::FromIp(backend.host == "localhost" ? ip : backend.host, 0);
      if (!address || !address->is_loopback()) continue;
      found.insert(address->WithPort(backend.port));
      for (const ExtraPort& port : ports) found.insert(address->WithPort(port.backend));
    }
  }
}

}  // namespace

Address TransparentAlias(int family, uint16_t port) {
  return *Address::FromIp(family == AF_INET ? "169.254.64.43" : "fd61:7069:6c62::6443", port);
}

absl::Status AddTransparentRoutes(const Options& options) {
  std::set<Address> loopbacks;
  for (const PoolOptions& pool : ConfiguredPools(options)) AddLoopbackBackends(pool, loopbacks);
  for (const int family : {AF_INET, AF_INET6}) {
    if (family == AF_INET6 && HasLocalRoute(*Address::FromIp("::1", 0)) == false) continue;
    const Address alias = TransparentAlias(family, 0);
    APILB_RETURN_IF_ERROR(AddLocalRoute(alias, /*is_default=*/true, kTransparentTable));
    APILB_RETURN_IF_ERROR(AddReplyRule(alias));
    APILB_RETURN_IF_ERROR(AddLocalRoute(alias, /*is_default=*/false, RT_TABLE_LOCAL));
    for (const Address& backend : loopbacks) {
      if (backend.family() == family) APILB_RETURN_IF_ERROR(AddReplyRule(backend));
    }
  }
  return absl::OkStatus();
}

}  // namespace apilb
