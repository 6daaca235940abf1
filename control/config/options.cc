#include "control/options.h"

#include <sys/un.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "control/base/result.h"
#include "control/base/text.h"
#include "control/config/configured_backend.h"
#include "control/config/cpu_budget.h"
#include "control/config/settings.h"

namespace apilb {
namespace {

// More would take CPUs from the apiserver and etcd, and gain nothing at a cluster's rates.
constexpr int kMaxAutomaticWorkers = 4;

template <typename... Parts>
absl::Status BadOption(const char* flag, const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat("--", flag, ": ", parts...));
}

absl::Status CheckFitsBeside(const FrontendSpec& spec, const std::vector<FrontendSpec>& others) {
  for (const FrontendSpec& other : others) {
    if (other.name == spec.name) {
      return BadOption("listen", "two frontends are named ", Quoted(spec.name),
                       "; write NAME=ADDRESS with a different name for each");
    }
    if (spec.address && other.address && spec.address->Overlaps(*other.address)) {
      return BadOption("listen", other.address->ToString(), " and ", spec.address->ToString(),
                       " overlap; give each its own port or address");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckAdminPortIsFree(const Options& options, const std::vector<FrontendSpec>& specs) {
  const absl::StatusOr<std::optional<Address>> admin = AdminAddress(options);
  if (!admin.ok() || !*admin) return admin.status();
  for (const FrontendSpec& spec : specs) {
    if (spec.address && (*admin)->Overlaps(*spec.address)) {
      return BadOption("admin-listen", (*admin)->ToString(), " overlaps the frontend ",
                       spec.address->ToString(), "; choose another port");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Validate(const Options& options) {
  // The limits of each value are those of its flag.
  for (const Flag& flag : Flags()) {
    Options scratch;
    if (const absl::Status status = flag.read(flag.write(options), scratch); !status.ok()) {
      return BadOption(std::string(flag.name).c_str(), status.message());
    }
  }
  if (options.auto_rebalance > Duration::zero() && options.balance != Balance::kLeastConnections) {
    return BadOption("auto-rebalance",
                     "it needs --balance=least-conn, which sends closed clients to the emptiest "
                     "backend");
  }
  const absl::StatusOr<std::vector<FrontendSpec>> frontends = Frontends(options);
  if (!frontends.ok()) return frontends.status();
  if (absl::Status status = CheckAdminPortIsFree(options, *frontends); !status.ok()) return status;
  if (absl::Status status = SourceAddresses(options).status(); !status.ok()) return status;
  return Backends(options).status();
}

absl::Status CheckSocketPath(std::string_view path) {
  constexpr size_t kLongest = sizeof(sockaddr_un::sun_path) - 1;
  if (path.size() <= kLongest) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("a socket's path has at most ", kLongest,
                                                 " bytes, not ", path.size(), "; shorten it"));
}

absl::StatusOr<std::vector<FrontendSpec>> Frontends(const Options& options) {
  if (options.listen.size() > kMaxFrontends) {
    return BadOption("listen", "at most ", kMaxFrontends, " frontends are allowed");
  }
  std::vector<FrontendSpec> specs;
  bool has_default = false;
  for (const std::string& text : options.listen) {
    absl::StatusOr<FrontendSpec> spec = ParseFrontendSpec(text, options.backend_port);
    if (!spec.ok()) return BadOption("listen", spec.status().message());
    if (spec->name.empty()) {
      spec->name = std::exchange(has_default, true) ? spec->address->ToString() : "default";
    }
    if (absl::Status status = CheckFitsBeside(*spec, specs); !status.ok()) return status;
    specs.push_back(*std::move(spec));
  }
  return specs;
}

absl::StatusOr<std::vector<Address>> SourceAddresses(const Options& options) {
  if (options.source_addresses.size() > kMaxSourceAddresses) {
    return BadOption("source-addresses", "at most ", kMaxSourceAddresses, " are allowed");
  }
  std::vector<Address> sources;
  for (const std::string& text : options.source_addresses) {
    const absl::StatusOr<HostPort> split = SplitHostPort(text);
    const auto source = split.ok() && !split->port ? Address::FromIp(split->host, 0) : std::nullopt;
    if (!source || source->is_wildcard()) {
      return BadOption(
          "source-addresses", Quoted(text),
          " is not one IP address; list this host's own, each without a port or a prefix length");
    }
    if (std::ranges::count(sources, *source) == 0) sources.push_back(*source);
  }
  return sources;
}

absl::StatusOr<std::vector<BackendSpec>> Backends(const Options& options) {
  APILB_RETURN_IF_ERROR(BackendsWithAttributes(options).status());
  std::vector<BackendSpec> specs;
  for (const std::string& text : options.backends) {
    BackendSpec spec = ParseConfiguredBackend(text, options.backend_port)->spec;
    if (std::ranges::find(specs, spec) == specs.end()) specs.push_back(std::move(spec));
  }
  return specs;
}

absl::StatusOr<std::optional<Address>> AdminAddress(const Options& options) {
  if (options.admin_listen.empty()) return std::nullopt;
  const absl::StatusOr<FrontendSpec> spec = ParseFrontendSpec(options.admin_listen, 0);
  if (!spec.ok()) return BadOption("admin-listen", spec.status().message());
  // There is no default port, so the one that was read must not depend on it.
  if (!spec->name.empty() || spec != ParseFrontendSpec(options.admin_listen, 1)) {
    return BadOption("admin-listen", Quoted(options.admin_listen),
                     " is not [HOST]:PORT; write for example 127.0.0.1:9643");
  }
  return spec->address;
}

int WorkerCount(const Options& options) {
  return options.workers > 0 ? options.workers : std::min(AvailableCpus(), kMaxAutomaticWorkers);
}

}  // namespace apilb
