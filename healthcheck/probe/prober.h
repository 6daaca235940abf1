#pragma once

#include <map>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "healthcheck/probe/callbacks.h"
#include "healthcheck/probe/check_options.h"
#include "healthcheck/probe/credentials.h"
#include "healthcheck/probe/health.h"
#include "healthcheck/probe/transfer_thread.h"
#include "healthcheck/probe/verdict.h"

namespace apilb {

// Probes a pool's backends on a TransferThread. Any thread may call it, and no call waits for the
// network. Destroying it drops the probes under way. The last on a thread waits until every
// descriptor is closed.
class Prober {
 public:
  // Past this many backends on one thread, their routine fresh checks come that much more rarely.
  static constexpr int kFreshlyChecked = 256;

  // It waits for as long as `credentials` gives null. See TransferThread::Share for `common`.
  static absl::StatusOr<std::unique_ptr<Prober>> Start(
      CheckOptions options, CurrentCredentials credentials, Notify notify, Warn warn,
      std::weak_ptr<TransferThread>* common = nullptr);
  ~Prober();

  // A new backend is probed at once, going on from what is `known` of it, as after a reload. The
  // others are not disturbed.
  void SetBackends(const std::vector<Address>& backends,
                   const std::map<Address, Health::Snapshot>& known = {});
  // Brings a probe and a fresh check forward, each at most once per GapInTrouble.
  void RequestFreshCheck(const Address& backend);
  // See ProbePolicy::RequestProbe.
  void RequestProbe(const Address& backend);
  // See ProbePolicy::BeforeReload.
  void BeforeReload();
  // Oldest first. Some may be of a backend that was dropped a moment ago. Past kMaxReports untaken
  // ones, the older half is forgotten.
  std::vector<ProbeReport> TakeReports();
  static constexpr size_t kMaxReports = 4096;

  // The backends for which what `warn` was told still holds.
  struct Troubles {
    std::vector<Address> cannot_probe;
    std::vector<Address> credentials_rejected;
  };
  Troubles troubles();

 private:
  struct Shared;
  class Job;

  Prober() = default;

  std::shared_ptr<Shared> shared_;
  std::shared_ptr<TransferThread> thread_;  // Null under CheckMode::kNone.
  TransferThread::JobId job_ = 0;
};

}  // namespace apilb
