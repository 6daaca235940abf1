#include "control/listen/untracked_aliases.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

// The kernel's headers must follow the C library's, whose definitions they then leave out.
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>

#include "control/base/files.h"
#include "control/listen/netlink.h"
#include "control/listen/nftables.h"
#include "control/listen/transparent_routes.h"

namespace apilb {
namespace {

constexpr const char* kNftTable = "apilb";
constexpr const char* kNftChain = "untracked";
// The priority of iptables' raw table, which comes before connection tracking.
constexpr int32_t kRawPriority = -300;

// The kernel applies a batch whole or not at all, so no packet sees the chain empty.
absl::Status UntrackAlias(const Address& alias) {
  NftablesBatch batch(alias.family(), kNftTable);
  batch.AddTable();
  batch.AddFilterChain(kNftChain, NF_INET_LOCAL_OUT, kRawPriority);
  batch.EmptyChain(kNftChain);
  const bool is_ipv4 = alias.family() == AF_INET;
  for (const size_t offset : {is_ipv4 ? offsetof(iphdr, daddr) : offsetof(ip6_hdr, ip6_dst),
                              is_ipv4 ? offsetof(iphdr, saddr) : offsetof(ip6_hdr, ip6_src)}) {
    batch.AddRule(kNftChain, [&] {
      batch.MatchPacket(NFT_PAYLOAD_NETWORK_HEADER, offset, alias.ip_bytes());
      batch.PutExpression("notrack", [] {});
    });
  }
  errno = batch.Commit();
  if (errno == 0) return absl::OkStatus();
  return ErrnoError("cannot exempt " + alias.ip() + " from NAT with nftables");
}

}  // namespace

absl::Status UntrackTransparentAliases() {
  absl::Status status;
  for (const int family : {AF_INET, AF_INET6}) {
    const Address alias = TransparentAlias(family, 0);
    if (HasLocalRoute(alias) != false) status.Update(UntrackAlias(alias));
  }
  return status;
}

}  // namespace apilb
