#include "control/listen/nftables.h"

#include <endian.h>
#include <netinet/in.h>

// The kernel's headers must follow the C library's, whose definitions they then leave out.
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include <utility>

namespace apilb {
namespace {

// The number by which the program nft knows that a set's keys are ports. The kernel only stores it.
constexpr uint32_t kNftPortType = 13;

nfgenmsg OfNftables() { return {.res_id = htons(NFNL_SUBSYS_NFTABLES)}; }

}  // namespace

NftablesBatch::NftablesBatch(int family, std::string table)
    : family_(family == AF_INET ? NFPROTO_IPV4 : NFPROTO_IPV6), table_(std::move(table)) {
  request_.Add(NFNL_MSG_BATCH_BEGIN, 0, OfNftables());
}

void NftablesBatch::AddMessage(int type, uint16_t flags) {
  request_.Add((NFNL_SUBSYS_NFTABLES << 8) | type, flags, nfgenmsg{.nfgen_family = family_});
}

void NftablesBatch::AddTable() {
  AddMessage(NFT_MSG_NEWTABLE, NLM_F_CREATE);
  PutText(NFTA_TABLE_NAME, table_);
}

void NftablesBatch::DeleteTable() {
  AddMessage(NFT_MSG_DELTABLE, 0);
  PutText(NFTA_TABLE_NAME, table_);
}

void NftablesBatch::AddFilterChain(const std::string& chain, uint32_t hook, int32_t priority) {
  AddMessage(NFT_MSG_NEWCHAIN, NLM_F_CREATE);
  PutText(NFTA_CHAIN_TABLE, table_);
  PutText(NFTA_CHAIN_NAME, chain);
  PutText(NFTA_CHAIN_TYPE, "filter");
  request_.PutNested(NFTA_CHAIN_HOOK, [&] {
    PutNumber(NFTA_HOOK_HOOKNUM, hook);
    PutNumber(NFTA_HOOK_PRIORITY, priority);
  });
}

void NftablesBatch::EmptyChain(const std::string& chain) {
  AddMessage(NFT_MSG_DELRULE, 0);  // A message that names no rule deletes them all.
  PutText(NFTA_RULE_TABLE, table_);
  PutText(NFTA_RULE_CHAIN, chain);
}

void NftablesBatch::AddTimedPortSet(const std::string& set, uint64_t milliseconds) {
  AddMessage(NFT_MSG_NEWSET, NLM_F_CREATE);
  PutText(NFTA_SET_TABLE, table_);
  PutText(NFTA_SET_NAME, set);
  PutNumber(NFTA_SET_ID, 1);
  PutNumber(NFTA_SET_FLAGS, NFT_SET_TIMEOUT | NFT_SET_EVAL);
  PutNumber(NFTA_SET_KEY_TYPE, kNftPortType);
  PutNumber(NFTA_SET_KEY_LEN, sizeof(in_port_t));
  request_.Put(NFTA_SET_TIMEOUT, htobe64(milliseconds));
}

void NftablesBatch::AddRule(const std::string& chain,
                            const std::function<void()>& put_expressions) {
  AddMessage(NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND);
  PutText(NFTA_RULE_TABLE, table_);
  PutText(NFTA_RULE_CHAIN, chain);
  request_.PutNested(NFTA_RULE_EXPRESSIONS, put_expressions);
}

void NftablesBatch::PutExpression(const char* name, const std::function<void()>& put_data) {
  request_.PutNested(NFTA_LIST_ELEM, [&] {
    PutText(NFTA_EXPR_NAME, name);
    request_.PutNested(NFTA_EXPR_DATA, put_data);
  });
}

void NftablesBatch::PutNumber(uint16_t attribute, uint32_t value) {
  request_.Put(attribute, htonl(value));
}

void NftablesBatch::MatchRegister(std::span<const uint8_t> bytes) {
  PutExpression("cmp", [&] {
    PutNumber(NFTA_CMP_SREG, NFT_REG_1);
    PutNumber(NFTA_CMP_OP, NFT_CMP_EQ);
    request_.PutNested(NFTA_CMP_DATA, [&] { request_.PutBytes(NFTA_DATA_VALUE, bytes); });
  });
}

void NftablesBatch::LoadPacket(uint32_t base, uint32_t offset, uint32_t length) {
  PutExpression("payload", [&] {
    PutNumber(NFTA_PAYLOAD_DREG, NFT_REG_1);
    PutNumber(NFTA_PAYLOAD_BASE, base);
    PutNumber(NFTA_PAYLOAD_OFFSET, offset);
    PutNumber(NFTA_PAYLOAD_LEN, length);
  });
}

void NftablesBatch::MatchPacket(uint32_t base, uint32_t offset, std::span<const uint8_t> bytes) {
  LoadPacket(base, offset, bytes.size());
  MatchRegister(bytes);
}

void NftablesBatch::MatchBits(uint32_t base, uint32_t offset, uint8_t mask, uint8_t value) {
  LoadPacket(base, offset, 1);
  PutExpression("bitwise", [&] {
    PutNumber(NFTA_BITWISE_SREG, NFT_REG_1);
    PutNumber(NFTA_BITWISE_DREG, NFT_REG_1);
    PutNumber(NFTA_BITWISE_LEN, 1);
    request_.PutNested(NFTA_BITWISE_MASK, [&] { request_.Put(NFTA_DATA_VALUE, mask); });
    request_.PutNested(NFTA_BITWISE_XOR, [&] { request_.Put(NFTA_DATA_VALUE, uint8_t{0}); });
  });
  MatchRegister({&value, 1});
}

void NftablesBatch::PutVerdict(uint32_t verdict) {
  PutExpression("immediate", [&] {
    PutNumber(NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);
    request_.PutNested(NFTA_IMMEDIATE_DATA, [&] {
      request_.PutNested(NFTA_DATA_VERDICT, [&] { PutNumber(NFTA_VERDICT_CODE, verdict); });
    });
  });
}

int NftablesBatch::Commit() {
  request_.Add(NFNL_MSG_BATCH_END, 0, OfNftables());
  return request_.Send(NETLINK_NETFILTER).error;
}

}  // namespace apilb
