#include "control/pools/observers.h"

#include <algorithm>
#include <map>
#include <utility>

#include "control/base/result.h"

namespace apilb {
namespace {

// Whether Kubernetes requests may go to this backend. A drained backend qualifies, since it may be
// the only one left through which to learn of its undrain.
bool MayBeAsked(const TrackedBackend& tracked) {
  return tracked.listing().intent != Intent::kRemoved &&
         Rank(tracked.health().state()) <= kWorstUsableRank;
}

KubeServer AsKubeServer(const TrackedBackend& tracked, bool has_cluster_list) {
  const bool ails = tracked.standing().fitness == Fitness::kAiling;
  // Healthy active backends are asked first. Drained ones come next, together with discovered ones
  // from the state file: those may belong to another cluster, so the first list should come from a
  // backend that the operator gave. Ailing ones come last, since without etcd they hear no news.
  const bool unconfirmed = !has_cluster_list && tracked.listing().source == Source::kDiscovery;
  const int tier = ails ? 2 : tracked.active() && !unconfirmed ? 0 : 1;
  return {tracked.backend().address(), tier * (kWorstUsableRank + 1) + tracked.health().rank(),
          tier == 0};
}

}  // namespace

void Observers::Probes::Follow(const std::vector<const TrackedBackend*>& backends) {
  if (!prober) return;
  std::vector<Address> wanted;
  std::set<Address> in_use;
  for (const TrackedBackend* tracked : backends) {
    if (tracked->backend().connections() > 0) in_use.insert(tracked->backend().address());
    if (!tracked->finished()) wanted.push_back(tracked->backend().address());
  }
  prober->SetInUse(std::move(in_use));
  if (wanted == probed) return;
  probed = std::move(wanted);
  std::map<Address, Health::Snapshot> known;
  for (const TrackedBackend* tracked : backends) {
    known.emplace(tracked->backend().address(), tracked->health().snapshot());
  }
  prober->SetBackends(probed, known);
}

void Observers::Probes::PassOnRequest(const TrackedBackend& tracked) const {
  Backend& backend = tracked.backend();
  if (backend.TakeFreshCheckRequest() && prober) prober->RequestFreshCheck(backend.address());
  if (backend.TakeProbeRequest() && prober) prober->RequestProbe(backend.address());
}

Observers::Observers(const PoolOptions& options, Log& log, Notify notify, Threads* threads,
                     Supervisor* supervisor)
    : options_(options),
      supervisor_(supervisor),
      log_(log),
      notify_(std::move(notify)),
      threads_(threads != nullptr ? *threads : own_threads_),
      resolver_(notify_, Resolver::kPeriod, LookUpName, &threads_.look_ups) {}

absl::Status Observers::StartProbes(Probes& probes, CheckOptions check,
                                    CurrentCredentials credentials) {
  if (probes.prober) return absl::OkStatus();
  APILB_ASSIGN_OR_RETURN(probes.prober,
                         Prober::Start(std::move(check), std::move(credentials), notify_,
                                       WarnAs("probe"), &threads_.probes, kept_sockets_));
  return absl::OkStatus();
}

absl::Status Observers::Start(CredentialWatch::FirstRead first_read) {
  const CheckOptions& check = options_.check;
  if (!credentials_) {
    std::string ca_flag = options_.discover_peers ? "--discover-peers" : CaFlag(options_.discover);
    if (ca_flag.empty() && supervisor_ && !supervisor_->name().empty()) {
      ca_flag = "--" + supervisor_->name();
    }
    APILB_ASSIGN_OR_RETURN(credentials_,
                           CredentialWatch::Start(options_.check, ca_flag, WarnAs("credentials"),
                                                  first_read, &threads_.files));
  }
  APILB_RETURN_IF_ERROR(StartProbes(backends_, check, credentials_->current()));
  if (!options_.extra_ports.empty()) {
    APILB_RETURN_IF_ERROR(
        StartProbes(extra_ports_, CheckOfExtraPorts(check),
                    [none = std::make_shared<const Credentials>()] { return none; }));
  }
  if (options_.discover || supervisor_) {
    APILB_ASSIGN_OR_RETURN(client_, KubeClient::Start(check, credentials_->once_identified(),
                                                      notify_, &threads_.kubernetes));
    if (options_.discover) discovery_ = std::make_unique<Discovery>(*client_, log_);
    if (supervisor_) supervisor_->SetClient(client_.get());
  }
  running_ = true;
  return absl::OkStatus();
}

void Observers::Stop() {
  running_ = false;
  backends_ = {};
  extra_ports_ = {};
  if (supervisor_) supervisor_->SetClient(nullptr);
  discovery_.reset();
  client_.reset();
}

void Observers::StopAndDropCredentials() {
  Stop();
  credentials_.reset();
}

Time Observers::Restart(Time now) {
  if (running()) return kNever;
  if (now < restart_at_) return restart_at_;
  const absl::Status status = Start(CredentialWatch::FirstRead::kLater);
  const bool had_failed = !std::exchange(restart_failure_, std::string(status.message())).empty();
  if (status.ok()) {
    if (had_failed) log_.Info("probes_resumed");
    return kNever;
  }
  if (!had_failed) log_.Error("probes_stopped", {{"reason", std::string(status.message())}});
  restart_at_ = now + std::chrono::seconds(1);
  return restart_at_;
}

void Observers::Report(Registry& registry, Time now) {
  for (const Resolution& resolution : resolver_.TakeChanges()) {
    registry.OnResolution(resolution, now);
  }
  if (backends_.prober) registry.OnProbes(backends_.prober->TakeReports(), now);
  if (extra_ports_.prober) registry.OnPortProbes(extra_ports_.prober->TakeReports(), now);
  if (supervisor_) supervisor_->GiveOrders(registry, now);
  if (discovery_ || !peers_.empty()) ReportDiscovered(registry, now);
}

// The list is applied even if it is unchanged, since a backend that left it earlier may only now
// have stopped serving.
void Observers::ReportDiscovered(Registry& registry, Time now) {
  std::vector<Address> listed = discovery_ ? discovery_->List() : std::vector<Address>();
  listed.insert(listed.end(), peers_.begin(), peers_.end());
  const auto is_new = [&registry](const Address& address) {
    return !registry.backends().contains(address);
  };
  // If every listed backend has failed, the list must not drop the backends that were recalled in
  // their place.
  const bool has_hope = std::ranges::any_of(listed, [&](const Address& address) {
    return is_new(address) || registry.backends().at(address).usable_and_trusted();
  });
  // The cluster's list may be stale while no backend is usable, but peers are heard directly.
  if (has_hope && (registry.HasUsable() || std::ranges::any_of(peers_, is_new))) {
    registry.OnDiscovery(listed, now);
  }
}

Time Observers::Follow(Registry& registry, std::set<std::string> more_names, Time now) {
  more_names.insert(registry.names().begin(), registry.names().end());
  if (more_names != names_) {
    names_ = std::move(more_names);
    resolver_.SetNames({names_.begin(), names_.end()});
    registry.KeepAnswers(names_);
  }
  std::vector<const TrackedBackend*> backends;
  std::vector<KubeServer> servers;
  for (const auto& [address, tracked] : registry.backends()) {
    backends.push_back(&tracked);
    if (client_ && MayBeAsked(tracked))
      servers.push_back(AsKubeServer(tracked, registry.has_cluster_list()));
  }
  backends_.Follow(backends);
  extra_ports_.Follow(registry.ports().All());
  if (backends_.prober) backends_.prober->SetServerNames(registry.common_names().hosts());
  for (const TrackedBackend* tracked : backends) backends_.PassOnRequest(*tracked);
  for (const TrackedBackend* port : registry.ports().All()) extra_ports_.PassOnRequest(*port);
  if (running_) {
    kept_sockets_->CloseIf([this](const Address& address) {
      return options_.check.mode == CheckMode::kNone ||
             (std::ranges::count(backends_.probed, address) == 0 &&
              std::ranges::count(extra_ports_.probed, address) == 0);
    });
  }
  if (client_) client_->SetServers(std::move(servers));
  return supervisor_ ? supervisor_->Report(registry, now) : kNever;
}

void Observers::AddWarnings(const Registry& registry, Warnings& warnings) const {
  if (!restart_failure_.empty()) {
    warnings.Add(WarningKind::kProbesFailing, "the probes have stopped: " + restart_failure_);
  }
  if (const std::string failure = credentials_ ? credentials_->failure() : ""; !failure.empty()) {
    warnings.Add(WarningKind::kCredentialsNotLoaded, failure);
  }
  if (const std::string failure = discovery_ ? discovery_->failure() : ""; !failure.empty()) {
    warnings.Add(WarningKind::kDiscoveryFailing, failure);
  }
  if (supervisor_) supervisor_->AddWarnings(registry, warnings);
  if (!backends_.prober) return;
  const Prober::Troubles troubles = backends_.prober->troubles();
  if (troubles.late || (extra_ports_.prober && extra_ports_.prober->troubles().late)) {
    warnings.Add(
        WarningKind::kProbesLate,
        "probes start over 1s late, so faults may be noticed late; give apilb more CPU, or "
        "the pools a longer --check-interval, and look for backends that close each "
        "probe's connection");
  }
  for (const Address& address : troubles.cannot_probe) {
    warnings.Add(WarningKind::kProbesFailing,
                 "cannot probe " + address.ToString() +
                     ", so its health is stale; look for a lack of descriptors, ports or memory");
  }
  for (const Address& address : troubles.credentials_rejected) {
    // A backend that is down cannot show whether it would accept the credentials now.
    const auto known = registry.backends().find(address);
    if (known == registry.backends().end() || !known->second.usable()) continue;
    warnings.Add(WarningKind::kCredentialsRejected,
                 address.ToString() +
                     " answers 401 to the probe's credentials; renew those of --kubeconfig, "
                     "--check-cert or --check-token-file");
  }
}

Warn Observers::WarnAs(const char* event) const {
  return [&log = log_, event](const std::string& line) { log.Warning(event, {{"reason", line}}); };
}

}  // namespace apilb
