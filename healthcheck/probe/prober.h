#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <set>
#include <string>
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
#include "healthcheck/transport/kept_sockets.h"

namespace apilb {

// Probes the backends of one pool on a TransferThread, and queues the verdicts for its owner. This
// is the entry point of healthcheck/probe: it runs one ProbePolicy for each backend.
//
// All pools share the thread, so each starts only a few probes in its turn. When the thread cannot
// keep up, the pools whose clients may be waiting on a dead backend come first, then those that
// have clients, and then the rest.
//
// Any thread may call it, and no call waits for the network. Destroying it abandons the probes
// under way. Destroying the last Prober of a thread also waits until the thread has closed its
// descriptors.
class Prober {
 public:
  // With more backends than this on one thread, routine fresh checks become proportionally rarer.
  static constexpr int kFreshlyChecked = 256;

  // A probe that starts this much later than it was due counts as late.
  static constexpr Duration kLate = std::chrono::seconds(1);

  // No probe starts while `credentials` returns null. `notify` is called when there are reports to
  // take. Probers that are given the same `common` share one thread. With `kept`, the Prober begins
  // with the sockets that an earlier one has left there, and leaves its own there by the time that
  // its thread ends or runs a later Prober.
  static absl::StatusOr<std::unique_ptr<Prober>> Start(
      CheckOptions options, CurrentCredentials credentials, Notify notify, Warn warn,
      std::weak_ptr<TransferThread>* common = nullptr, std::shared_ptr<KeptSockets> kept = nullptr);
  ~Prober();

  // Replaces the set of backends. A new one is probed at once, starting from its entry in `known`
  // if it has one, as after a reload. The probes of the others go on undisturbed.
  void SetBackends(const std::vector<Address>& backends,
                   const std::map<Address, Health::Snapshot>& known = {});
  // Says which backends have clients.
  void SetInUse(std::set<Address> backends);
  // Sets the server names whose certificates fresh checks ask for. They must be sorted. A new
  // name brings a check forward.
  void SetServerNames(std::vector<std::string> names);
  // Asks for a fresh check and a probe ahead of schedule, because a client's attempt to connect
  // failed or stalled. Each is started at most once per GapInTrouble.
  void RequestFreshCheck(const Address& backend);
  // Asks for a probe ahead of schedule, because somebody needs to know whether the backend is
  // alive. At most one is started per GapWhileAwaited.
  void RequestProbe(const Address& backend);
  // Returns the queued reports, oldest first. Some may be about a backend that has just been
  // dropped. If more than kMaxReports pile up, the older half is discarded.
  std::vector<ProbeReport> TakeReports();
  static constexpr size_t kMaxReports = 4096;

  // What keeps the probes from working. The lists have the backends whose trouble, once reported
  // through `warn`, still lasts.
  struct Troubles {
    std::vector<Address> cannot_probe;
    std::vector<Address> credentials_rejected;
    bool late = false;  // A probe is late, or has been in the last few seconds.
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
