#include "control/virtual_ip/peer_admission.h"

#include <algorithm>
#include <utility>

#include "control/config/virtual_ip_flags.h"

namespace apilb {

PeerAdmission::PeerAdmission(const Options& options)
    : options_(options), listed_(ListedPeers(options).value()) {}

std::vector<ElectionReport::Peer> PeerAdmission::Advance(const ElectionReport& report,
                                                         const Pool& pool) {
  const Listings& listings = pool.registry().listings();
  const auto is_backend = [&listings](const Address& machine) {
    return std::ranges::any_of(listings.resolved, [&machine](const auto& item) {
      return item.first.bytes() == machine.bytes() && item.second.intent != Intent::kRemoved;
    });
  };
  const auto trusts_link = [&] {
    return listed_.empty() && !options_.discover_peers && !is_backend(report.own);
  };
  std::vector<ElectionReport::Peer> admitted, unknown;
  std::vector<Address> candidates;
  for (const ElectionReport::Peer& peer : report.peers) {
    if (peer.admitted) continue;
    if (HasIp(listed_, peer.address) || is_backend(peer.address) || trusts_link()) {
      admitted.push_back(peer);
    } else {
      unknown.push_back(peer);
      candidates.push_back(peer.address.WithPort(options_.backend_port));
    }
  }
  const std::vector<Address> verified = Verified(candidates, pool);
  for (const ElectionReport::Peer& peer : unknown) {
    if (HasIp(verified, peer.address)) admitted.push_back(peer);
  }
  return admitted;
}

void PeerAdmission::StopProbes() {
  prober_.reset();
  probed_.clear();
}

// Probes `candidates`, and returns those that have been verified since the last call.
std::vector<Address> PeerAdmission::Verified(const std::vector<Address>& candidates,
                                             const Pool& pool) {
  // A probe without a CA verifies nothing. Credentials never lose a CA once they have one.
  const auto credentials = candidates.empty() ? nullptr : pool.credentials()();
  if (credentials == nullptr || credentials->ca.empty() ||
      options_.check.mode != CheckMode::kHttps) {
    StopProbes();
    return {};
  }
  if (!prober_) {
    prober_ = pool.TrialMethod(pool.options(), pool.credentials()).start().value_or(nullptr);
  }
  if (!prober_) return {};
  if (std::exchange(probed_, candidates) != candidates) prober_->SetBackends(probed_);
  std::vector<Address> verified;
  for (const ProbeReport& report : prober_->TakeReports()) {
    // Only an answer shows that a handshake was completed.
    if (report.latency && report.verdict.distrust.empty()) verified.push_back(report.backend);
  }
  return verified;
}

}  // namespace apilb
