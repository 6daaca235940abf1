#pragma once

#include <memory>
#include <set>
#include <string>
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

// What looks at the world for a Registry, on other threads: probes, look-ups, discovery and the
// pool's Supervisor.
class Observers {
 public:
  // Those that the Observers of all pools share. Each runs only while one of them needs it.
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

  // They look at nothing until Follow.
  absl::Status Start(CredentialWatch::FirstRead first_read);
  // To be called a moment before Stop.
  void BeforeReload();
  // Ends probes and watches. Once all pools have, their descriptors are closed, some of which
  // would outlive an exec.
  void Stop();
  // Stop, for a change of the options. It also drops the credentials.
  void Forget();
  // Starts them again if they are not running. Returns when to try again, or kNever if they run.
  Time Restart(Time now);
  bool running() const { return running_; }

  // Hands over what they have found.
  void Report(Registry& registry, Time now);
  // Points them at the registry's backends and names, and at `more_names`. Returns when to call
  // again at the latest.
  Time Follow(Registry& registry, std::set<std::string> more_names, Time now);
  // Those that the probes use. It gives null while there are none, and probes then wait.
  CurrentCredentials credentials() const {
    return credentials_ ? credentials_->current() : CurrentCredentials([] { return nullptr; });
  }
  // What keeps them from their work.
  void AddWarnings(const Registry& registry, Warnings& warnings) const;
  // Of the certificates that probes, discovery and the supervisor use.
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
  Warn WarnAs(const char* event) const;

  const PoolOptions& options_;
  Supervisor* const supervisor_;
  Log& log_;
  const Notify notify_;
  Threads own_threads_;
  Threads& threads_;
  std::unique_ptr<CredentialWatch> credentials_;
  Probes backends_;
  Probes extra_ports_;
  std::unique_ptr<KubeClient> client_;  // For discovery and the supervisor.
  std::unique_ptr<Discovery> discovery_;
  Resolver resolver_;
  std::set<std::string> names_;
  bool running_ = false;
  Time restart_at_ = kLongAgo;
  std::string restart_failure_;
};

}  // namespace apilb
