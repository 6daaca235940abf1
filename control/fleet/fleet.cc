#include "control/fleet/fleet.h"

#include <algorithm>
#include <thread>
#include <utility>
#include <vector>

namespace apilb {
namespace {

// Beyond this many, a former Lease is not deleted and is left to lapse.
constexpr size_t kMaxFormerLeases = 16;
constexpr Duration kLeavePatience = std::chrono::seconds(1);
constexpr Duration kLeaveRetryPause = std::chrono::milliseconds(100);

std::future<KubeReply> DeleteLease(KubeClient& client, const std::string& path) {
  return client.Send({.method = "DELETE", .path = path});
}

}  // namespace

std::unique_ptr<Fleet> Fleet::IfNeeded(const Options& options, FleetMemory memory, Log& log) {
  if (options.fleet.empty() && memory.lease.empty() && memory.former_leases.empty()) return nullptr;
  return std::unique_ptr<Fleet>(new Fleet(options, std::move(memory), log));
}

Fleet::Fleet(const Options& options, FleetMemory memory, Log& log)
    : options_(options), log_(log), memory_(std::move(memory)) {
  if (options.fleet.empty()) memory_.fleet.clear();
}

void Fleet::SetClient(KubeClient* client) {
  member_.reset();
  deletion_ = {};
  client_ = client;
  if (client == nullptr || options_.fleet.empty()) return;
  member_.emplace(options_, memory_, *client, log_);
  // A reload may have given the instance an earlier name again.
  std::erase(memory_.former_leases, member_->reporter().path());
}

void Fleet::GiveOrders(Registry& registry, Time now) {
  if (member_) member_->Obey(registry, now);
}

Time Fleet::Report(const Registry& registry, Time now) {
  const bool was_suspended = std::exchange(suspended_, registry.listings().external_suspended);
  if (suspended_ && !was_suspended) {
    log_.Warning("fleet_suspended", {{"reason", "no backend but those that it drains is well"}});
  }
  if (client_ == nullptr) return kNever;
  const Time report_at = member_ ? member_->Report(registry, now) : kNever;
  RetireFormerLease();
  return std::min(report_at, DeleteFormerLeases(now));
}

// Marks the Lease from before a reload for deletion, if the instance now has another or none.
void Fleet::RetireFormerLease() {
  const std::string own = member_ ? member_->reporter().path() : "";
  if (memory_.lease == own) return;
  if (!memory_.lease.empty()) {
    // The old Lease stays until the first write of the new one has ended. Otherwise
    // `apilbctl --wait` could overlook this instance in between.
    if (member_ && !member_->reporter().reporting() && member_->reporter().status().ok()) return;
    if (memory_.former_leases.size() < kMaxFormerLeases) {
      memory_.former_leases.push_back(memory_.lease);
    }
  }
  memory_.lease = own;
}

Time Fleet::DeleteFormerLeases(Time now) {
  if (IsReady(deletion_)) OnDeletion(deletion_.get().status(), now);
  if (memory_.former_leases.empty() || deletion_.valid()) return kNever;
  if (now < retry_at_) return retry_at_;
  deletion_ = DeleteLease(*client_, memory_.former_leases.front());
  return kNever;
}

// Every failure is retried, even a refusal, since an apiserver that is starting forbids everything.
// The retries end when the Leases have lapsed, because a lapsed Lease no longer counts.
void Fleet::OnDeletion(const absl::Status& status, Time now) {
  std::vector<std::string>& leases = memory_.former_leases;
  if (status.ok() || absl::IsNotFound(status) || now >= give_up_at_) {
    leases.erase(leases.begin());
    return;
  }
  if (give_up_at_ == kNever) {
    give_up_at_ = now + kLeaseDuration;
    log_.Warning("fleet_lease_not_deleted",
                 {{"lease", leases.front()}, {"reason", std::string(status.message())}});
  }
  // The failed Lease goes last, so that it does not hold up the others.
  std::rotate(leases.begin(), leases.begin() + 1, leases.end());
  retry_at_ = now + backoff_.Next();
}

void Fleet::Leave() {
  if (client_ == nullptr) return;
  const std::string own = member_ ? member_->reporter().path() : "";
  std::vector<std::string> leases = memory_.former_leases;
  if (memory_.lease != own && !memory_.lease.empty()) leases.insert(leases.begin(), memory_.lease);
  if (member_ && member_->reporter().may_have_written()) leases.insert(leases.begin(), own);
  const Time give_up = Clock::now() + kLeavePatience;
  for (const std::string& path : leases) {
    while (true) {
      std::future<KubeReply> reply = DeleteLease(*client_, path);
      if (reply.wait_for(give_up - Clock::now()) != std::future_status::ready) return;
      if (!absl::IsUnavailable(reply.get().status())) break;
      if (Clock::now() + kLeaveRetryPause >= give_up) return;
      std::this_thread::sleep_for(kLeaveRetryPause);
    }
  }
}

std::optional<FleetStatus> Fleet::Status() const {
  return member_ ? std::optional(member_->Status()) : std::nullopt;
}

void Fleet::AddWarnings(const Registry& registry, Warnings& warnings) const {
  if (member_) member_->AddWarnings(warnings);
  if (registry.listings().external_suspended) {
    warnings.Add(WarningKind::kFleetSuspended,
                 "the fleet's drains are suspended here, since no other backend is well");
  }
}

}  // namespace apilb
