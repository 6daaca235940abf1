#include "control/registry/aliases.h"

#include <algorithm>
#include <cstdint>
#include <optional>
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
  return tracked.findings().certificate.fingerprint;
}

// Returns the certificate by which to group `address`. While a known apiserver restarts, its
// addresses may show the old and the new certificate, so they share one value until all are in
// service again.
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

// Returns groups of addresses that each have one port and belong to one host.
std::vector<SameHost> GroupByHost(const std::map<Address, Listing>& listed,
                                  const BackendTable& table, const Aliases& before,
                                  const Locality& locality) {
  std::map<BackendSpec, SameHost> named;
  // Asking whether an address is local has a cost, so that is done only for the ports that have a
  // loopback address, or one certificate at two addresses.
  std::map<uint16_t, SameHost> local;
  std::set<std::pair<uint16_t, uint64_t>> certificates;
  for (const auto& [address, listing] : listed) {
    if (listing.intent == Intent::kRemoved) continue;
    if (!listing.name.empty()) named[{listing.name, address.port()}].push_back(address);
    const uint64_t certificate = SettledCertificate(address, table, before);
    const bool repeated =
        certificate != 0 && !certificates.emplace(address.port(), certificate).second;
    if (address.is_loopback() || repeated) local.try_emplace(address.port());
  }
  for (const auto& [address, listing] : listed) {
    if (listing.intent != Intent::kRemoved && local.contains(address.port()) &&
        (address.is_loopback() || locality.is_local(address))) {
      local[address.port()].push_back(address);
    }
  }
  std::vector<SameHost> groups;
  groups.reserve(named.size() + local.size());
  for (auto& [name, group] : named) groups.push_back(std::move(group));
  for (auto& [port, group] : local) groups.push_back(std::move(group));
  return groups;
}

// Whether `address` belongs to this host, and is served by a socket that listens on all of the
// host's addresses. While nothing listens, as during a restart, the previous finding holds.
// Loopback addresses are left out, since an operator lists several of those only to tell them
// apart.
bool HasWildcardListener(const Address& address, const Aliases& before, const Locality& locality) {
  if (address.is_loopback() || !locality.is_local(address)) return false;
  if (const std::optional<Address> listener = locality.listener_of(address)) {
    return listener->is_wildcard();
  }
  return before.contains(address) &&
         std::ranges::count(before.at(address), KindOfAddress(address), KindOfAddress) > 0;
}

// Records `group` as one apiserver, unless two of its addresses are of one kind and may be served
// by different sockets.
void JoinAliases(const SameHost& group, const Aliases& before, const Locality& locality,
                 Aliases& aliases) {
  std::set<Address> all(group.begin(), group.end());
  for (const Address& address : group) {
    if (aliases.contains(address)) all.insert(aliases[address].begin(), aliases[address].end());
  }
  if (all.size() < 2) return;
  for (const Address& address : all) {
    const bool shares_kind = std::ranges::count(all, KindOfAddress(address), KindOfAddress) > 1;
    if (shares_kind && !HasWildcardListener(address, before, locality)) return;
  }
  for (const Address& address : all) {
    aliases[address] = all;
    aliases[address].erase(address);
  }
}

}  // namespace

Aliases FindAliases(const std::map<Address, Listing>& listed, const BackendTable& table,
                    const Aliases& before, const Locality& locality) {
  Aliases aliases;
  for (const SameHost& group : GroupByHost(listed, table, before, locality)) {
    std::map<uint64_t, SameHost> by_certificate;
    for (const Address& address : group) {
      by_certificate[SettledCertificate(address, table, before)].push_back(address);
    }
    // Without certificates to compare, the addresses of a large group cannot be paired.
    const size_t unseen = by_certificate.erase(0);
    if (unseen > 0 && by_certificate.size() <= 1) {
      JoinAliases(group, before, locality, aliases);
    } else {
      for (const auto& [certificate, part] : by_certificate)
        JoinAliases(part, before, locality, aliases);
    }
  }
  return aliases;
}

bool MayBeAliases(const TrackedBackend& one, const TrackedBackend& other,
                  const Locality& locality) {
  const Address& first = one.backend().address();
  const Address& second = other.backend().address();
  if (first.port() != second.port()) return false;
  const bool differ_in_kind = KindOfAddress(first) != KindOfAddress(second);
  const bool both_seen = CertificateOf(one) != 0 && CertificateOf(other) != 0;
  if (both_seen && CertificateOf(one) != CertificateOf(other)) return false;
  if (locality.is_local(first) && locality.is_local(second)) {
    if (differ_in_kind) return true;
    // Where no listener is found, a NAT rule may lead both addresses to one server.
    const std::optional<Address> listener = locality.listener_of(first);
    if (listener == locality.listener_of(second) && (listener || both_seen)) return true;
  }
  if (both_seen) {
    // Replicas that share a certificate are usually listed in the same way, and need no note.
    return differ_in_kind || one.listing().source != other.listing().source ||
           one.listing().name.empty() != other.listing().name.empty();
  }
  return differ_in_kind && !one.listing().name.empty() &&
         one.listing().name == other.listing().name;
}

}  // namespace apilb
