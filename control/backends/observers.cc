#include "control/backends/observers.h"

#include <map>
#include <utility>

#include "control/base/result.h"

namespace apilb {

Observers::Observers(const Options& options, Log& log, Notify notify)
    : options_(options), log_(log), notify_(std::move(notify)), resolver_(notify_) {}

absl::Status Observers::Start() {
  CheckOptions check = options_.check;
  APILB_ASSIGN_OR_RETURN(check.sources, SourceAddresses(options_));
  if (!credentials_) {
    APILB_ASSIGN_OR_RETURN(credentials_, CredentialWatch::Start(options_.check, options_.discover,
                                                                WarnAs("credentials")));
  }
  if (!prober_) {
    APILB_ASSIGN_OR_RETURN(prober_,
                           Prober::Start(check, credentials_->current(), notify_, WarnAs("probe")));
    probed_.clear();
  }
  if (!options_.discover) return absl::OkStatus();
  APILB_ASSIGN_OR_RETURN(
      discovery_, Discovery::Start(check, credentials_->current(), notify_, WarnAs("discovery")));
  return absl::OkStatus();
}

void Observers::BeforeReload() {
  if (prober_) prober_->BeforeReload();
}

void Observers::Stop() {
  prober_.reset();
  discovery_.reset();
}

Time Observers::Restart(Time now) {
  if (running()) return kNever;
  if (now < restart_at_) return restart_at_;
  const absl::Status status = Start();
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
  if (prober_) {
    for (const ProbeReport& report : prober_->TakeReports()) registry.OnProbe(report, now);
    for (const auto& [address, tracked] : registry.backends()) {
      if (tracked.backend().TakeProbeRequest()) prober_->ProbeNow(address);
    }
  }
  if (discovery_) {
    if (const auto listed = discovery_->TakeList()) registry.OnDiscovery(*listed, now);
  }
}

void Observers::Follow(Registry& registry, std::set<std::string> more_names) {
  more_names.insert(registry.names().begin(), registry.names().end());
  if (more_names != names_) {
    names_ = std::move(more_names);
    resolver_.SetNames({names_.begin(), names_.end()});
    registry.KeepAnswers(names_);
  }
  std::vector<Address> probed;
  std::vector<Discovery::Source> sources;
  for (const auto& [address, tracked] : registry.backends()) {
    if (!tracked.finished()) probed.push_back(address);
    if (tracked.usable()) sources.push_back({address, tracked.health().rank()});
  }
  if (prober_ && probed != probed_) {
    probed_ = std::move(probed);
    std::map<Address, Health::Snapshot> known;
    for (const auto& [address, tracked] : registry.backends()) {
      known.emplace(address, tracked.health().snapshot());
    }
    prober_->SetBackends(probed_, known);
  }
  if (discovery_) discovery_->SetSources(std::move(sources));
}

void Observers::AddWarnings(const Registry& registry, Warnings& warnings) const {
  if (!restart_failure_.empty()) {
    warnings.Add(WarningKind::kProbesFailing, "the probes have stopped: " + restart_failure_);
  }
  if (const std::string failure = credentials_->failure(); !failure.empty()) {
    warnings.Add(WarningKind::kCredentialsNotLoaded, failure);
  }
  if (const std::string failure = discovery_ ? discovery_->failure() : ""; !failure.empty()) {
    warnings.Add(WarningKind::kDiscoveryFailing, failure);
  }
  if (!prober_) return;
  const Prober::Troubles troubles = prober_->troubles();
  for (const Address& address : troubles.cannot_probe) {
    warnings.Add(WarningKind::kProbesFailing,
                 "cannot probe " + address.ToString() +
                     ", so its health is stale; look for a lack of descriptors, ports or memory");
  }
  for (const Address& address : troubles.credentials_rejected) {
    // One that is down cannot show whether it would take them now.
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
