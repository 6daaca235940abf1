#include "dataplane/base/networks.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace apilb {
namespace {

constexpr int kPrefixOfIpv6Client = 64;

Address WithoutHostBits(const Address& address, int prefix) {
  Address::Bytes bytes = address.bytes();
  const int kept = 128 - Network::BitsOf(address) + prefix;
  for (int i = kept / 8; i < std::ssize(bytes); ++i) {
    bytes[i] &= i == kept / 8 ? 0xff00 >> kept % 8 : 0;
  }
  return {bytes, 0};
}

}  // namespace

Network::Network(const Address& member, int prefix)
    : first_(WithoutHostBits(member, prefix)), prefix_(prefix) {}

Network Network::OfClient(const Address& client) {
  return {client, std::min(BitsOf(client), kPrefixOfIpv6Client)};
}

bool Network::Contains(const Address& address) const {
  return address.family() == first_.family() && WithoutHostBits(address, prefix_) == first_;
}

std::string Network::ToString() const {
  return prefix_ == BitsOf(first_) ? first_.ip() : absl::StrCat(first_.ip(), "/", int{prefix_});
}

Networks::Networks(std::vector<Network> networks) {
  // Sorting puts each network before the networks that it contains.
  std::ranges::sort(networks);
  for (const Network& network : networks) {
    std::vector<Network>& kept = by_family_[network.first().family() == AF_INET];
    if (kept.empty() || !kept.back().Contains(network.first())) kept.push_back(network);
  }
}

bool Networks::Contains(const Address& address) const {
  const std::vector<Network>& networks = by_family_[address.family() == AF_INET];
  const auto after = std::ranges::upper_bound(networks, address, {}, &Network::first);
  return after != networks.begin() && std::prev(after)->Contains(address);
}

bool AnyContains(const NetworkLists& lists, const Address& address) {
  return std::ranges::any_of(lists, [&](const auto& list) { return list->Contains(address); });
}

}  // namespace apilb
