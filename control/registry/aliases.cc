#include "control/registry/aliases.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace apilb {
namespace {

using SameHost = std::vector<Address>;

std::pair<int, bool> KindOfAddress(const Address& address) {
  return {address.family(), address.is_loopback()};
}

// Returns 0 if no probe has seen a certificate.
uint64_t CertificateOf(const TrackedBackend& tracked) {
  return tracked.health().snapshot().certificate_fingerprint;
}

// The same, but the addresses of a known apiserver share one value until all are in service.
uint64_t SettledCertificate(const Address& address, const BackendTable& table,
                            const Aliases& before) {
  if (!table.backends().contains(address)) return 0;
  const uint64_t own = CertificateOf(table.backends().at(address));
  if (!before.contains(address)) return own;
  uint64_t shared = own;
  bool settled = table.backends().at(address).health().in_service();
  for (const Address& alias : before.at(address)) {
    const auto found = table.backends().find(alias);
    if (found == table.backends().end()) continue;
    shared = std::max(shared, CertificateOf(found->second));
    settled &= found->second.health().in_service();
  }
  return settled ? own : shared;
}

std::vector<SameHost> GroupByHost(const std::map<Address, Listing>& listed,
                                  const IsLocal& is_local) {
  std::map<BackendSpec, SameHost> named;
  std::map<uint16_t, SameHost> local;
  for (const auto& [address, listing] : listed) {
    if (listing.intent == Intent::kRemoved) continue;
    if (!listing.name.empty()) named[{listing.name, address.port()}].push_back(address);
    if (address.is_loopback()) local.try_emplace(address.port());
  }
  for (const auto& [address, listing] : listed) {
    if (listing.intent != Intent::kRemoved && local.contains(address.port()) &&
        (address.is_loopback() || is_local(address))) {
      local[address.port()].push_back(address);
    }
  }
  std::vector<SameHost> groups;
  for (auto& [name, group] : named) groups.push_back(std::move(group));
  for (auto& [port, group] : local) groups.push_back(std::move(group));
  return groups;
}

// Records `group` as one apiserver, unless two of its addresses are of one kind.
void JoinAliases(const SameHost& group, Aliases& aliases) {
  std::set<Address> all(group.begin(), group.end());
  for (const Address& address : group) {
    if (aliases.contains(address)) all.insert(aliases[address].begin(), aliases[address].end());
  }
  std::set<std::pair<int, bool>> kinds;
  for (const Address& address : all) kinds.insert(KindOfAddress(address));
  if (all.size() < 2 || kinds.size() < all.size()) return;
  for (const Address& address : all) {
    aliases[address] = all;
    aliases[address].erase(address);
  }
}

}  // namespace

Aliases FindAliases(const std::map<Address, Listing>& listed, const BackendTable& table,
                    const Aliases& before, const IsLocal& is_local) {
  Aliases aliases;
  for (const SameHost& group : GroupByHost(listed, is_local)) {
    std::map<uint64_t, SameHost> by_certificate;
    for (const Address& address : group) {
      by_certificate[SettledCertificate(address, table, before)].push_back(address);
    }
    // Without certificates to compare, the addresses of a large group cannot be paired.
    const size_t unseen = by_certificate.erase(0);
    if (unseen > 0 && by_certificate.size() <= 1) {
      JoinAliases(group, aliases);
    } else {
      for (const auto& [certificate, part] : by_certificate) JoinAliases(part, aliases);
    }
  }
  return aliases;
}

bool MayBeAliases(const TrackedBackend& one, const TrackedBackend& other, const IsLocal& is_local) {
  const Address& first = one.backend().address();
  const Address& second = other.backend().address();
  if (first.port() != second.port()) return false;
  const bool differ_in_kind = KindOfAddress(first) != KindOfAddress(second);
  if (CertificateOf(one) != 0 && CertificateOf(other) != 0) {
    // Replicas that share a certificate are usually given alike, and need no remark.
    return CertificateOf(one) == CertificateOf(other) &&
           (differ_in_kind || one.listing().source != other.listing().source ||
            one.listing().name.empty() != other.listing().name.empty());
  }
  const bool same_name = !one.listing().name.empty() && one.listing().name == other.listing().name;
  return differ_in_kind && (same_name || (is_local(first) && is_local(second)));
}

}  // namespace apilb
