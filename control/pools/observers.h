#pragma once

#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "control/base/warnings.h"
#include "control/credentials/credential_watch.h"
#include "control/pools/supervisor.h"
#include "control/registry/registry.h"
#include "control/sources/discovery.h"
#include "control/sources/resolver.h"
#include "healthcheck/probe/prober.h"

namespace apilb {

// Everything that gathers facts for one pool's Registry: probes, DNS look-ups, discovery, and the
// pool's Supervisor. The work is done on other threads, which call `notify` when they have news. A
// Pool owns this object, and calls Report and Follow in each Advance.
class Observers {
 public:
  // The threads that all pools share. Each runs only while some pool needs it.
  struct Threads {
    std::weak_ptr<TransferThread> probes;
    std::weak_ptr<TransferThread> kubernetes;
    std::weak_ptr<SlowCalls> look_ups;
    std::weak_ptr<SlowCalls> files;
  };

  // `options`, `log` and `threads` must outlive it. With no `threads` it has its own.
  // `supervisor` is null if the pool has none.
  Observers(const PoolOptions& options, Log& log, Notify notify, Threads* threads,
            Supervisor* supervisor);

  // Starts the observers. They have nothing to observe until Follow is called.
  absl::Status Start(CredentialWatch::FirstRead first_read);
  // Ends probes and watches. Once every pool has done so, the shared threads close their
  // descriptors, except those that they leave in kept_sockets(). A reload needs that, since some of
  // those would survive an exec.
  void Stop();
  // Call this when the pool's options change, so that Restart reads the credentials that the new
  // options name.
  void StopAndDropCredentials();
  // Starts the observers again if they have stopped. Returns when to retry, or kNever if they run.
  Time Restart(Time now);
  bool running() const { return running_; }
  // The sockets that stopped probes have left for the next ones.
  KeptSockets& kept_sockets() const { return *kept_sockets_; }

  // Replaces the backends that --discover-peers has found. Report treats them as discovered.
  void SetPeers(std::vector<Address> peers) { peers_ = std::move(peers); }
  // Gives the registry what the observers have found since the last call.
  void Report(Registry& registry, Time now);
  // Makes the observers probe the registry's backends, and resolve its names and `more_names`.
  // Returns the latest time at which to call it again.
  Time Follow(Registry& registry, std::set<std::string> more_names, Time now);
  // Returns a function that gives the probes' credentials. The function gives null until they have
  // been read, and probes wait meanwhile.
  CurrentCredentials credentials() const {
    return credentials_ ? credentials_->current() : CurrentCredentials([] { return nullptr; });
  }
  // Adds a warning for each fault that keeps an observer from working.
  void AddWarnings(const Registry& registry, Warnings& warnings) const;
  // Returns when the certificates expire that probes, discovery and the supervisor use.
  std::vector<CredentialExpiry> expiries() const {
    return credentials_ ? credentials_->expiries() : std::vector<CredentialExpiry>();
  }

 private:
  struct Probes {
    void Follow(const std::vector<const TrackedBackend*>& backends);
    void PassOnRequest(const TrackedBackend& tracked) const;

    std::unique_ptr<Prober> prober;
    std::vector<Address> probed;
  };

  absl::Status StartProbes(Probes& probes, CheckOptions check, CurrentCredentials credentials);
  void ReportDiscovered(Registry& registry, Time now);
  Warn WarnAs(const char* event) const;

  const PoolOptions& options_;
  Supervisor* const supervisor_;
  Log& log_;
  const Notify notify_;
  Threads own_threads_;
  Threads& threads_;
  std::unique_ptr<CredentialWatch> credentials_;
  const std::shared_ptr<KeptSockets> kept_sockets_ = std::make_shared<KeptSockets>();
  Probes backends_;
  Probes extra_ports_;
  std::unique_ptr<KubeClient> client_;  // For discovery and the supervisor.
  std::unique_ptr<Discovery> discovery_;
  std::vector<Address> peers_;
  Resolver resolver_;
  std::set<std::string> names_;
  bool running_ = false;
  Time restart_at_ = kLongAgo;
  std::string restart_failure_;
};

}  // namespace apilb
