#include "control/virtual_ip/wildcard_guard.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

// The kernel's headers must follow the C library's, whose definitions they then leave out.
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "control/listen/nftables.h"
#include "control/virtual_ip/held_address.h"

namespace apilb {
namespace {

constexpr const char* kGuardChain = "guard";
constexpr const char* kGuardSet = "held";
constexpr int32_t kGuardPriority = -200;  // Before the chains of firewalls.
// The kernel may remove an address some 0.3 s after its lifetime has ended.
constexpr std::chrono::milliseconds kGuardLifetime =
    HeldAddress::kLifetime + std::chrono::milliseconds(600);
constexpr uint32_t kTcpFlagsOffset = 13;

std::string GuardTable(const Address& address) {
  return absl::StrCat("apilb_", absl::StrReplaceAll(address.ip(), {{":", "."}}), "_",
                      address.port());
}

template <typename Value>
void MatchMeta(NftablesBatch& batch, uint32_t key, Value value) {
  batch.PutExpression("meta", [&] {
    batch.PutNumber(NFTA_META_DREG, NFT_REG_1);
    batch.PutNumber(NFTA_META_KEY, key);
  });
  batch.MatchRegister({reinterpret_cast<const uint8_t*>(&value), sizeof value});
}

// Matches TCP from or to `address`, and leaves the port in the register.
void MatchTcpEnd(NftablesBatch& batch, const Address& address, bool is_source) {
  const size_t of_ipv4 = is_source ? offsetof(iphdr, saddr) : offsetof(iphdr, daddr);
  const size_t of_ipv6 = is_source ? offsetof(ip6_hdr, ip6_src) : offsetof(ip6_hdr, ip6_dst);
  batch.MatchPacket(NFT_PAYLOAD_NETWORK_HEADER, address.family() == AF_INET ? of_ipv4 : of_ipv6,
                    address.ip_bytes());
  MatchMeta(batch, NFT_META_L4PROTO, uint8_t{IPPROTO_TCP});
  const std::array<uint8_t, 2> port = {static_cast<uint8_t>(address.port() >> 8),
                                       static_cast<uint8_t>(address.port())};
  batch.MatchPacket(NFT_PAYLOAD_TRANSPORT_HEADER,
                    is_source ? offsetof(tcphdr, th_sport) : offsetof(tcphdr, th_dport), port);
}

Address RenewalTarget(const Address& address) {
  return *Address::FromIp(address.family() == AF_INET ? "127.0.0.1" : "::1", address.port());
}

// In nft's words: "from ADDRESS to LOOPBACK, iif lo, update @held { tcp dport }, drop".
void PutRenewalRule(NftablesBatch& batch, const Address& address) {
  constexpr uint32_t kLoopbackIndex = 1;
  MatchMeta(batch, NFT_META_IIF, kLoopbackIndex);
  MatchTcpEnd(batch, address, /*is_source=*/true);
  MatchTcpEnd(batch, RenewalTarget(address), /*is_source=*/false);
  batch.PutExpression("dynset", [&] {
    batch.PutText(NFTA_DYNSET_SET_NAME, kGuardSet);
    batch.PutNumber(NFTA_DYNSET_OP, NFT_DYNSET_OP_UPDATE);
    batch.PutNumber(NFTA_DYNSET_SREG_KEY, NFT_REG_1);
  });
  batch.PutVerdict(NF_DROP);
}

// In nft's words: "to ADDRESS, tcp flags & (syn|ack) == syn, tcp dport @held, socket wildcard 1,
// reject with tcp reset".
void PutRefusalRule(NftablesBatch& batch, const Address& address) {
  MatchMeta(batch, NFT_META_L4PROTO, uint8_t{IPPROTO_TCP});
  batch.MatchBits(NFT_PAYLOAD_TRANSPORT_HEADER, kTcpFlagsOffset, TH_SYN | TH_ACK, TH_SYN);
  MatchTcpEnd(batch, address, /*is_source=*/false);
  batch.PutExpression("lookup", [&] {
    batch.PutText(NFTA_LOOKUP_SET, kGuardSet);
    batch.PutNumber(NFTA_LOOKUP_SREG, NFT_REG_1);
  });
  batch.PutExpression("socket", [&] {
    batch.PutNumber(NFTA_SOCKET_KEY, NFT_SOCKET_WILDCARD);
    batch.PutNumber(NFTA_SOCKET_DREG, NFT_REG_1);
  });
  batch.MatchRegister(std::array<uint8_t, 1>{1});
  batch.PutExpression("reject", [&] { batch.PutNumber(NFTA_REJECT_TYPE, NFT_REJECT_TCP_RST); });
}

absl::Status InstallGuard(const Address& address) {
  NftablesBatch batch(address.family(), GuardTable(address));
  // This replaces the table of an earlier process, if there is one.
  batch.AddTable();
  batch.DeleteTable();
  batch.AddTable();
  batch.AddTimedPortSet(kGuardSet, kGuardLifetime.count());
  batch.AddFilterChain(kGuardChain, NF_INET_LOCAL_IN, kGuardPriority);
  batch.AddRule(kGuardChain, [&] { PutRenewalRule(batch, address); });
  batch.AddRule(kGuardChain, [&] { PutRefusalRule(batch, address); });
  const int error = batch.Commit();
  if (error == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot add the nftables table ", GuardTable(address), ": ",
      std::generic_category().message(error), "; if apilb is killed, clients that dial ",
      address.ToString(), " in the next seconds will hang once the address moves; it needs Linux ",
      "5.10 with the modules nf_tables, nft_socket and nft_reject_",
      address.family() == AF_INET ? "ipv4" : "ipv6"));
}

}  // namespace

WildcardGuard::WildcardGuard(const Address& address, Prodder prodder)
    : address_(address), prodder_(std::move(prodder)) {}

WildcardGuard::~WildcardGuard() {
  Lower();
  if (changes_.valid()) changes_.wait();
}

void WildcardGuard::Enqueue(std::function<void()> change) {
  // The earlier future is let go once it is done, or each would keep all before it alive.
  auto in_turn = [earlier = changes_, change = std::move(change)]() mutable {
    if (earlier.valid()) std::exchange(earlier, {}).wait();
    change();
  };
  try {
    changes_ = std::async(std::launch::async, in_turn);
  } catch (const std::system_error&) {
    in_turn();  // No thread could be started.
  }
}

void WildcardGuard::Raise() {
  if (std::exchange(raised_, true)) return;
  Enqueue([this] {
    const absl::Status status = InstallGuard(address_);
    {
      const std::lock_guard lock(mutex_);
      status_ = status;
      installed_ = status.ok();
    }
    Renew();
  });
}

void WildcardGuard::Renew() {
  const std::lock_guard lock(mutex_);
  if (installed_) prodder_.Prod(address_, RenewalTarget(address_));
}

void WildcardGuard::Lower() {
  if (!std::exchange(raised_, false)) return;
  Enqueue([this] {
    {
      const std::lock_guard lock(mutex_);
      if (!std::exchange(installed_, false)) return;
    }
    NftablesBatch batch(address_.family(), GuardTable(address_));
    batch.DeleteTable();
    batch.Commit();  // A table that cannot be deleted stops acting by itself.
  });
}

absl::Status WildcardGuard::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

}  // namespace apilb
