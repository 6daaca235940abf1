#include "control/virtual_ip/virtual_ip.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "control/config/bad_flag.h"
#include "control/config/virtual_ip_flags.h"

namespace apilb {
namespace {

// /readyz passes for a backend that has not been probed yet. Discovery brings such backends back
// when all others have failed, which would keep the address for seconds longer where nothing works.
bool ReliesOnUnprobed(const Pool& pool) {
  const auto is_probed_and_usable = [](const auto& item) {
    return item.second.usable() && item.second.health().state() != HealthState::kUnknown;
  };
  return pool.options().check.mode != CheckMode::kNone && pool.registry().HasUsable() &&
         std::ranges::none_of(pool.registry().backends(), is_probed_and_usable);
}

}  // namespace

VirtualIp::VirtualIp(const Host& host, std::unique_ptr<AddressKeeper> keeper)
    : host_(host),
      keeper_(std::move(keeper)),
      admission_(host.options),
      departure_(VirtualAddresses(host.options).value(), host.listeners, host.data_plane) {}

absl::StatusOr<std::unique_ptr<VirtualIp>> VirtualIp::Open(const Host& host,
                                                           const VirtualIpMemory& memory) {
  auto keeper =
      AddressKeeper::Open(host.options, memory, host.listeners, host.new_clients, host.log);
  if (keeper.ok()) return std::unique_ptr<VirtualIp>(new VirtualIp(host, *std::move(keeper)));
  const std::string cause(keeper.status().message());
  return absl::FailedPreconditionError(cause.starts_with("--") ? cause : "--virtual-ip: " + cause);
}

VirtualIp::~VirtualIp() {
  if (started_ && holds()) departure_.CloseAll();
}

void VirtualIp::Start(bool ready) {
  // Only a removed pool's frontends are ever destroyed, and those do not listen.
  std::vector<const Frontend*> frontends;
  const std::vector<Address> addresses = keeper_->report().addresses;
  for (const PlannedFrontend& planned : host_.listeners.plan()) {
    const std::optional<Address>& bound = planned.spec.address;
    if (bound && !bound->is_wildcard() && !HasIp(addresses, *bound)) continue;
    const Frontend* found =
        &*std::ranges::find(host_.frontends, planned.spec.name, &Frontend::name);
    if (std::ranges::count(frontends, found) == 0) frontends.push_back(found);
  }
  const auto clients = [frontends] {
    uint32_t open = 0;
    for (const Frontend* frontend : frontends) open += frontend->connections();
    return open;
  };
  departure_.End();
  keeper_->set_can_serve(ready && !ReliesOnUnprobed(host_.pools.default_pool()));
  keeper_->Start({.last_turn = [&plane = host_.data_plane] { return plane.last_turn(); },
                  .clients = clients,
                  .notify = host_.pools.host().notify});
  started_ = true;
}

Time VirtualIp::Advance(bool ready, Time now) {
  keeper_->set_can_serve(ready && !ReliesOnUnprobed(host_.pools.default_pool()));
  const ElectionReport report = keeper_->report();
  for (const auto& peer : admission_.Advance(report, host_.pools.default_pool())) {
    keeper_->Admit(peer.address, peer.mac);
  }
  if (host_.options.discover_peers) ListBackends(report);
  return CloseClientsIfDue(report, now);
}

void VirtualIp::ListBackends(const ElectionReport& report) {
  const uint16_t port = host_.options.backend_port;
  std::vector<Address> backends;
  if (!report.own.is_wildcard()) backends.push_back(report.own.WithPort(port));
  for (const ElectionReport::Peer& peer : report.peers) {
    if (peer.admitted) backends.push_back(peer.address.WithPort(port));
  }
  if (backends == backends_) return;
  backends_ = std::move(backends);
  host_.pools.SetPeers(backends_);
  host_.pools.host().notify();
}

Time VirtualIp::CloseClientsIfDue(const ElectionReport& report, Time now) {
  may_have_clients_ |= report.holds;
  if (report.leaves) {
    // While two machines hold the address, nothing is gained by waiting for young connections.
    const bool hurries = report.cause == ElectionCause::kRival;
    if (hurries) departure_.CloseAll();
    const Time next = hurries ? kNever : departure_.Advance(now);
    if (next == kNever) keeper_->OnClientsGone();
    return next;
  }
  if (departure_.begun()) departure_.End();
  // After a sudden loss the connections work again if the address comes straight back. They are
  // dead once another machine has it.
  if (may_have_clients_ && !report.holds && (report.other_holder || report.stranger)) {
    may_have_clients_ = false;
    departure_.CloseAll();
  }
  return kNever;
}

absl::StatusOr<bool> VirtualIp::Release() {
  if (!holds()) return false;
  if (keeper_->Release()) return true;
  return absl::FailedPreconditionError(
      "no admitted peer is ready to take the address and serve its clients; see the peers in "
      "'apilbctl status --json'");
}

absl::Status CheckReloadKeepsAddresses(const Options& options, const VirtualIpMemory& previous) {
  if (previous.state != "holding") return absl::OkStatus();
  std::vector<Address> addresses = VirtualAddresses(options).value();
  for (Address& address : addresses) address = address.WithPort(0);
  const std::string& interface = options.virtual_ip_interface;
  if (addresses == previous.addresses && (interface.empty() || interface == previous.interface)) {
    return absl::OkStatus();
  }
  return BadFlag("virtual-ip", "this instance holds ", JoinedIps(previous.addresses), " on ",
                 previous.interface,
                 ", which a reload cannot change; first run 'apilbctl virtual-ip release', or "
                 "restart apilb");
}

}  // namespace apilb
