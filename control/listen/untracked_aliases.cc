#include "control/listen/untracked_aliases.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

// The kernel's headers must follow the C library's, whose definitions they then leave out.
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "control/base/files.h"
#include "control/listen/netlink.h"
#include "control/listen/netlink_request.h"
#include "control/listen/transparent_routes.h"

namespace apilb {
namespace {

constexpr const char* kNftTable = "apilb";
constexpr const char* kNftChain = "untracked";
// The priority of iptables' raw table, which comes before connection tracking.
constexpr int32_t kRawPriority = -300;

void AddNftMessage(NetlinkRequest& batch, const Address& alias, int type, uint16_t flags) {
  const uint8_t family = alias.family() == AF_INET ? NFPROTO_IPV4 : NFPROTO_IPV6;
  batch.Add((NFNL_SUBSYS_NFTABLES << 8) | type, flags, nfgenmsg{.nfgen_family = family});
}

void AddNftRuleMessage(NetlinkRequest& batch, const Address& alias, int type, uint16_t flags) {
  AddNftMessage(batch, alias, type, flags);
  batch.PutText(NFTA_RULE_TABLE, kNftTable);
  batch.PutText(NFTA_RULE_CHAIN, kNftChain);
}

void PutNftExpression(NetlinkRequest& batch, const char* name,
                      const std::function<void()>& put_data) {
  batch.PutNested(NFTA_LIST_ELEM, [&] {
    batch.PutText(NFTA_EXPR_NAME, name);
    batch.PutNested(NFTA_EXPR_DATA, put_data);
  });
}

// The rule "ADDRESS notrack", for the address at `offset` in the IP header.
void AddUntrackingRule(NetlinkRequest& batch, const Address& alias, uint32_t offset) {
  AddNftRuleMessage(batch, alias, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND);
  batch.PutNested(NFTA_RULE_EXPRESSIONS, [&] {
    PutNftExpression(batch, "payload", [&] {
      batch.Put(NFTA_PAYLOAD_DREG, htonl(NFT_REG_1));
      batch.Put(NFTA_PAYLOAD_BASE, htonl(NFT_PAYLOAD_NETWORK_HEADER));
      batch.Put(NFTA_PAYLOAD_OFFSET, htonl(offset));
      batch.Put(NFTA_PAYLOAD_LEN, htonl(alias.ip_bytes().size()));
    });
    PutNftExpression(batch, "cmp", [&] {
      batch.Put(NFTA_CMP_SREG, htonl(NFT_REG_1));
      batch.Put(NFTA_CMP_OP, htonl(NFT_CMP_EQ));
      batch.PutNested(NFTA_CMP_DATA, [&] { batch.PutBytes(NFTA_DATA_VALUE, alias.ip_bytes()); });
    });
    PutNftExpression(batch, "notrack", [] {});
  });
}

// The kernel applies a batch whole or not at all, so no packet sees the chain empty.
absl::Status UntrackAlias(const Address& alias) {
  NetlinkRequest batch;
  const nfgenmsg of_nftables{.res_id = htons(NFNL_SUBSYS_NFTABLES)};
  batch.Add(NFNL_MSG_BATCH_BEGIN, 0, of_nftables);
  AddNftMessage(batch, alias, NFT_MSG_NEWTABLE, NLM_F_CREATE);
  batch.PutText(NFTA_TABLE_NAME, kNftTable);
  AddNftMessage(batch, alias, NFT_MSG_NEWCHAIN, NLM_F_CREATE);
  batch.PutText(NFTA_CHAIN_TABLE, kNftTable);
  batch.PutText(NFTA_CHAIN_NAME, kNftChain);
  batch.PutText(NFTA_CHAIN_TYPE, "filter");
  batch.PutNested(NFTA_CHAIN_HOOK, [&batch] {
    batch.Put(NFTA_HOOK_HOOKNUM, htonl(NF_INET_LOCAL_OUT));
    batch.Put(NFTA_HOOK_PRIORITY, htonl(kRawPriority));
  });
  AddNftRuleMessage(batch, alias, NFT_MSG_DELRULE, 0);  // Naming no rule, it empties the chain.
  const bool is_ipv4 = alias.family() == AF_INET;
  AddUntrackingRule(batch, alias, is_ipv4 ? offsetof(iphdr, daddr) : offsetof(ip6_hdr, ip6_dst));
  AddUntrackingRule(batch, alias, is_ipv4 ? offsetof(iphdr, saddr) : offsetof(ip6_hdr, ip6_src));
  batch.Add(NFNL_MSG_BATCH_END, 0, of_nftables);
  errno = batch.Send(NETLINK_NETFILTER).error;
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
