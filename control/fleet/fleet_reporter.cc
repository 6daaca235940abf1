#include "control/fleet/fleet_reporter.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace apilb {
namespace {

constexpr Duration kRenewPeriod = std::chrono::minutes(5);
constexpr Duration kCleanPeriod = std::chrono::hours(1);
// An apiserver that is starting forbids everything, so the first refusal may not last.
constexpr Duration kAfterFirstRefusal = std::chrono::seconds(10);

}  // namespace

FleetReporter::FleetReporter(KubeClient& client, Log& log, FleetName fleet, std::string instance,
                             std::string lease)
    : client_(client),
      log_(log),
      fleet_(std::move(fleet)),
      instance_(std::move(instance)),
      lease_(std::move(lease)) {}

Time FleetReporter::Advance(const FleetReport& report, Time now) {
  if (IsReady(write_)) OnWritten(write_.get().status(), now);
  // While the apiservers are unavailable, a changed report waits for the backoff like any retry.
  const bool is_news = report != sent_ && !absl::IsUnavailable(status_);
  if (!write_.valid() && (is_news || now >= write_at_)) {
    sent_ = report;
    write_ = client_.Send(
        ApplyCall(path(), WriteLease(fleet_, lease_, {instance_, client_.Now(), report})));
  }
  return std::min(write_.valid() ? kNever : write_at_, reporting() ? CleanUp(now) : kNever);
}

void FleetReporter::OnWritten(const absl::Status& status, Time now) {
  const bool is_news = std::exchange(status_, status).code() != status.code();
  has_written_ |= status.ok();
  if (status.ok()) backoff_ = {};
  if (status.ok() || absl::IsPermissionDenied(status)) {
    write_at_ = now + Jittered(is_news && !status.ok() ? kAfterFirstRefusal : kRenewPeriod, 0.9, 1);
  } else {
    write_at_ = now + backoff_.Next();
  }
  if (is_news && status.ok()) log_.Info("fleet_reporting");
  if (is_news && !status.ok()) {
    log_.Warning("fleet_not_reporting", {{"reason", std::string(status.message())}});
  }
}

// Deleting the lapsed Leases makes the apiserver read every Lease, so only one instance should do
// it in each quarter of an hour. Each instance tries to create a Lease that is named after the
// quarter, and the one that succeeds does the deleting.
Time FleetReporter::CleanUp(Time now) {
  const WallTime wall = client_.Now();
  if (IsReady(turn_) && turn_.get().ok()) {
    const std::string lapsed =
        absl::StrCat(kExpiryLabel, "<", std::chrono::system_clock::to_time_t(wall));
    client_.Send({.method = "DELETE",
                  .path = LeasesPath(fleet_) + "?labelSelector=" + EscapeForUrl(lapsed)});
  }
  if (now >= clean_at_) {
    clean_at_ = now + Jittered(kCleanPeriod, 0.5, 1.5);
    const std::string name = absl::StrCat("cleanup-", wall.time_since_epoch() / kLeaseDuration);
    turn_ = client_.Send(CreateCall(LeasesPath(fleet_), BareLease(name, wall)));
  }
  return clean_at_;
}

}  // namespace apilb
