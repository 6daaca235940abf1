#include "control/config/frontend_plan.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/base/result.h"
#include "control/base/text.h"
#include "control/config/bad_flag.h"
#include "control/config/extra_ports.h"
#include "control/config/pool_settings.h"
#include "control/config/virtual_ip_flags.h"

namespace apilb {
namespace {

absl::Status AddFrontend(PlannedFrontend added, std::vector<PlannedFrontend>& plan,
                         bool may_share_name = false) {
  const char* flag = added.extra_port == 0 ? "listen" : "extra-ports";
  const FrontendSpec& spec = added.spec;
  for (const PlannedFrontend& other : plan) {
    const std::string whose = other.pool == added.pool ? "" : " of the pool " + Quoted(other.pool);
    if (spec.address && other.spec.address && spec.address->Overlaps(*other.spec.address)) {
      return BadFlag(flag, other.spec.address->ToString(), whose, " and ", spec.address->ToString(),
                     " overlap; give each its own port or address");
    }
    if (other.spec.name == spec.name && added.extra_port == 0 && !may_share_name) {
      return BadFlag(flag, "two frontends are named ", Quoted(spec.name),
                     "; write NAME=ADDRESS with a different name for each");
    }
  }
  if (plan.size() == kMaxFrontendsInAll) {
    return BadFlag(flag, "all pools and extra ports together may have ", kMaxFrontendsInAll,
                   " frontends; route by server name instead");
  }
  plan.push_back(std::move(added));
  return absl::OkStatus();
}

// "127.0.0.1,7443" would open port 7443 on every address, although it was probably meant as one
// frontend. So a bare port may not follow a host that has no port.
absl::Status CheckPortIsNotSplitOff(const std::string& host, const std::string& next) {
  const absl::StatusOr<int64_t> port = ParseInteger(next, 1, UINT16_MAX);
  if (!port.ok()) return absl::OkStatus();
  const absl::StatusOr<FrontendSpec> joined = ParseFrontendSpec(host, static_cast<uint16_t>(*port));
  const bool has_own_port = joined == ParseFrontendSpec(host, 0);
  if (!joined.ok() || has_own_port) return absl::OkStatus();
  return BadFlag("listen", Quoted(host + "," + next), " is ambiguous; write ",
                 joined->address->ToString(), " for one frontend, or :", *port,
                 " for a second one on all addresses");
}

absl::Status PlanPool(const Options& options, const PoolOptions& pool,
                      const std::multimap<std::string, Address>& activated,
                      std::vector<PlannedFrontend>& plan) {
  const bool is_default = pool.name == kDefaultPool;
  APILB_ASSIGN_OR_RETURN(std::vector<FrontendSpec> hosts,
                         is_default ? Frontends(options) : Frontends(pool));
  // The default pool comes first, and its names are checked already. Two virtual addresses share
  // one.
  for (const FrontendSpec& spec : hosts) {
    APILB_RETURN_IF_ERROR(AddFrontend({spec, pool.name}, plan, /*may_share_name=*/is_default));
  }

  APILB_ASSIGN_OR_RETURN(const std::vector<ExtraPort> ports, ExtraPorts(pool));
  if (ports.empty()) return absl::OkStatus();
  if (hosts.empty()) {
    APILB_ASSIGN_OR_RETURN(hosts, RoutingFrontends(options, pool));
  }
  if (hosts.empty()) {
    return BadFlag(
        "extra-ports",
        "they listen on the hosts of the pool's frontends, and it has none; set 'listen'");
  }
  std::vector<FrontendSpec> bound;
  for (const FrontendSpec& host : hosts) {
    if (host.address) bound.push_back(host);
    for (auto [item, end] = activated.equal_range(host.name); item != end; ++item) {
      bound.push_back({host.name, item->second});
    }
  }
  for (const ExtraPort& port : ports) {
    for (const FrontendSpec& spec : ExtraFrontends(bound, port.frontend)) {
      APILB_RETURN_IF_ERROR(AddFrontend({spec, pool.name, port.backend}, plan));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<FrontendSpec>> Frontends(const PoolOptions& pool) {
  if (pool.listen.size() > kMaxFrontends) {
    return BadFlag("listen", "at most ", kMaxFrontends, " frontends are allowed");
  }
  for (size_t i = 1; i < pool.listen.size(); ++i) {
    APILB_RETURN_IF_ERROR(CheckPortIsNotSplitOff(pool.listen[i - 1], pool.listen[i]));
  }
  std::vector<PlannedFrontend> plan;
  std::vector<FrontendSpec> specs;
  bool has_namesake = false;
  for (const std::string& text : pool.listen) {
    absl::StatusOr<FrontendSpec> spec = ParseFrontendSpec(text, pool.backend_port);
    if (!spec.ok()) return BadFlag("listen", spec.status().message());
    if (spec->name.empty()) {
      spec->name = std::exchange(has_namesake, true) ? spec->address->ToString() : pool.name;
    }
    APILB_RETURN_IF_ERROR(AddFrontend({*spec, pool.name}, plan));
    specs.push_back(*std::move(spec));
  }
  return specs;
}

absl::StatusOr<std::vector<FrontendSpec>> Frontends(const Options& options) {
  APILB_ASSIGN_OR_RETURN(const std::vector<FrontendSpec> listed,
                         Frontends(static_cast<const PoolOptions&>(options)));
  APILB_ASSIGN_OR_RETURN(const std::vector<Address> addresses, VirtualAddresses(options));
  std::vector<FrontendSpec> specs = listed;
  for (const Address& address : addresses) {
    if (address.port() == 0) continue;
    for (const FrontendSpec& other : listed) {
      if (other.name == kVirtualFrontend) {
        return BadFlag("listen",
                       "--virtual-ip has the frontend named 'virtual'; choose another name");
      }
      if (!other.address || !other.address->Overlaps(address)) continue;
      return BadFlag("listen", other.address->ToString(),
                     " overlaps --virtual-ip=", address.ToString(),
                     "; give --virtual-ip no port, or --listen another");
    }
    specs.push_back({kVirtualFrontend, address});
  }
  return specs;
}

absl::StatusOr<std::vector<PlannedFrontend>> PlanFrontends(
    const Options& options, const std::multimap<std::string, Address>& activated) {
  std::vector<PlannedFrontend> plan;
  for (const PoolOptions& pool : ConfiguredPools(options)) {
    APILB_RETURN_IF_ERROR(InPool(pool.name, PlanPool(options, pool, activated, plan)));
  }
  return plan;
}

absl::StatusOr<std::vector<FrontendSpec>> RoutingFrontends(const Options& options,
                                                           const PoolOptions& pool) {
  if (pool.server_names.empty()) return std::vector<FrontendSpec>();
  APILB_ASSIGN_OR_RETURN(std::vector<FrontendSpec> specs, Frontends(options));
  for (const std::string& name : pool.frontends) {
    if (std::ranges::count(specs, name, &FrontendSpec::name) > 0) continue;
    return BadFlag("frontends", "the top-level 'listen' has no frontend named ", Quoted(name),
                   "; write NAME=ADDRESS there");
  }
  if (specs.empty()) {
    return BadFlag("server-names",
                   "they route clients of the top-level 'listen', which is empty; set that");
  }
  std::erase_if(specs, [&pool](const FrontendSpec& spec) {
    return !pool.frontends.empty() && std::ranges::count(pool.frontends, spec.name) == 0;
  });
  return specs;
}

}  // namespace apilb
