#include "control/config/virtual_ip_flags.h"

#include <net/if.h>

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "control/base/result.h"
#include "control/base/text.h"
#include "control/config/bad_flag.h"
#include "control/config/pool_settings.h"

namespace apilb {
namespace {

// Whether machines on a link can dial `address` without naming an interface.
bool IsUnicastOnLink(const Address& address) {
  if (address.is_wildcard() || address.is_loopback()) return false;
  const auto bytes = address.ip_bytes();
  if (address.family() == AF_INET) return bytes[0] != 0 && bytes[0] < 224;
  return bytes[0] != 0xff && !(bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80);
}

absl::StatusOr<Address> ReadVirtualAddress(const std::string& text) {
  if (text.find('/') != text.npos) {
    return BadFlag("virtual-ip", Quoted(text), " is not IP[:PORT]; give no prefix length or URL");
  }
  // The two default ports tell whether the text has a port of its own.
  const absl::StatusOr<BackendSpec> spec = ParseBackendSpec(text, 1);
  const std::optional<Address> address = spec.ok() ? spec->address() : std::nullopt;
  if (!address) {
    return BadFlag("virtual-ip", Quoted(text),
                   " is not IP[:PORT]; write 192.0.2.10:6443, [2001:db8::10]:6443, or either "
                   "without its port");
  }
  if (!IsUnicastOnLink(*address)) {
    return BadFlag("virtual-ip", address->ip(),
                   " cannot be held; choose a free unicast address of the machines' network");
  }
  return spec == ParseBackendSpec(text, 2) ? *address : address->WithPort(0);
}

absl::Status CheckIsNoBackend(const PoolOptions& pool, const std::vector<Address>& addresses) {
  APILB_ASSIGN_OR_RETURN(const std::vector<BackendSpec> backends, Backends(pool));
  for (const BackendSpec& backend : backends) {
    const std::optional<Address> address = backend.address();
    if (!address || !HasIp(addresses, *address)) continue;
    return BadFlag("backends", address->ip(),
                   " is the virtual IP; give the apiservers' own addresses");
  }
  return absl::OkStatus();
}

}  // namespace

bool HasIp(const std::vector<Address>& addresses, const Address& address) {
  return std::ranges::count(addresses, address.bytes(), &Address::bytes) > 0;
}

absl::StatusOr<std::vector<Address>> VirtualAddresses(const Options& options) {
  std::vector<Address> addresses;
  for (const std::string& text : options.virtual_ip) {
    APILB_ASSIGN_OR_RETURN(const Address address, ReadVirtualAddress(text));
    if (std::ranges::count(addresses, address.family(), &Address::family) > 0) {
      return BadFlag("virtual-ip",
                     "give at most one IPv4 and one IPv6 address; for further ports, use "
                     "--extra-ports or --listen");
    }
    addresses.push_back(address);
  }
  std::ranges::sort(addresses, {}, &Address::family);
  return addresses;
}

absl::StatusOr<std::vector<Address>> ListedPeers(const Options& options) {
  if (options.virtual_ip_peers.size() > kMaxPeers) {
    return BadFlag("virtual-ip-peers", "at most ", kMaxPeers, " are allowed");
  }
  std::vector<Address> peers;
  for (const std::string& text : options.virtual_ip_peers) {
    const absl::StatusOr<HostPort> split = SplitHostPort(text);
    const auto peer = split.ok() && !split->port ? Address::FromIp(split->host, 0) : std::nullopt;
    if (!peer || !IsUnicastOnLink(*peer)) {
      return BadFlag("virtual-ip-peers", Quoted(text),
                     " is not a machine's IP address; list each without a port or a prefix length");
    }
    if (!HasIp(peers, *peer)) peers.push_back(*peer);
  }
  return peers;
}

absl::Status CheckInterfaceName(std::string_view name) {
  const auto allowed = [](char c) { return absl::ascii_isgraph(c) && c != '/' && c != ':'; };
  if (name.size() < IFNAMSIZ && std::ranges::all_of(name, allowed)) return absl::OkStatus();
  return absl::InvalidArgumentError(Quoted(name) +
                                    " is not the name of an interface; 'ip link' lists them");
}

absl::Status CheckVirtualIpFlags(const Options& options) {
  APILB_ASSIGN_OR_RETURN(const std::vector<Address> addresses, VirtualAddresses(options));
  APILB_ASSIGN_OR_RETURN(const std::vector<Address> peers, ListedPeers(options));
  for (const PoolOptions& pool : options.pools) {
    if (!pool.discover_peers) continue;
    return InPool(pool.name, BadFlag("discover-peers", "it is only for the default pool"));
  }
  if (addresses.empty()) {
    const char* needless = options.discover_peers                  ? "discover-peers"
                           : !peers.empty()                        ? "virtual-ip-peers"
                           : !options.virtual_ip_interface.empty() ? "virtual-ip-interface"
                           : options.virtual_router_id != 0        ? "virtual-router-id"
                                                                   : nullptr;
    return needless == nullptr ? absl::OkStatus() : BadFlag(needless, "it needs --virtual-ip");
  }
  for (const Address& peer : peers) {
    if (HasIp(addresses, peer)) {
      return BadFlag("virtual-ip-peers", peer.ip(),
                     " is the virtual IP; list the machines' own addresses");
    }
    if (peer.family() == addresses.front().family()) continue;
    return BadFlag("virtual-ip-peers", peer.ip(), " is not of the family of ",
                   addresses.front().ip(), "; list the machines' addresses in that family");
  }
  APILB_ASSIGN_OR_RETURN(const std::vector<Address> sources, SourceAddresses(options));
  for (const Address& source : sources) {
    if (!HasIp(addresses, source)) continue;
    return BadFlag("source-addresses", source.ip(),
                   " is the virtual IP; list only addresses that stay on this host");
  }
  for (const PoolOptions& pool : ConfiguredPools(options)) {
    APILB_RETURN_IF_ERROR(InPool(pool.name, CheckIsNoBackend(pool, addresses)));
  }
  return absl::OkStatus();
}

}  // namespace apilb
