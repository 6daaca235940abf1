#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "absl/status/statusor.h"
#include "dataplane/address.h"
#include "dataplane/clock.h"
#include "healthcheck/callbacks.h"
#include "healthcheck/check_options.h"
#include "healthcheck/credentials.h"
#include "healthcheck/health.h"
#include "healthcheck/transfer_thread.h"
#include "healthcheck/verdict.h"

namespace apilb {

// Probes backends on a thread of its own, which blocks every signal. Any thread may call it, and no
// call waits for the network. Destroying it drops the probes under way and closes every descriptor.
class Prober {
 public:
  static absl::StatusOr<std::unique_ptr<Prober>> Start(CheckOptions options,
                                                       CurrentCredentials credentials,
                                                       Notify notify, Warn warn);

  // A new backend is probed at once, going on from what is `known` of it, as after a reload. The
  // others are not disturbed.
  void SetBackends(const std::vector<Address>& backends,
                   const std::map<Address, Health::Snapshot>& known = {});
  // Brings a probe and a fresh check forward, each at most once per interval.
  void ProbeNow(const Address& backend);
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
  Prober(CheckOptions options, CurrentCredentials credentials, Notify notify, Warn warn);
  void Run(TransferThread& thread);
  void Deliver(std::vector<ProbeReport>& reports);

  const CheckOptions options_;
  const CurrentCredentials credentials_;
  const Notify notify_;
  const Warn warn_;

  std::mutex mutex_;  // Guards the next six.
  std::set<Address> backends_;
  std::map<Address, Health::Snapshot> newcomers_;
  std::set<Address> suspects_;
  bool reload_announced_ = false;
  std::vector<ProbeReport> reports_;
  Troubles troubles_;

  // Null under CheckMode::kNone. Last, so that it ends before what it uses.
  std::unique_ptr<TransferThread> thread_;
};

}  // namespace apilb
