#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "control/backends/registry.h"
#include "control/backends/warnings.h"
#include "control/credentials/credential_watch.h"
#include "control/sources/discovery.h"
#include "control/sources/resolver.h"
#include "healthcheck/prober.h"

namespace apilb {

// The threads that look at the world for a Registry: probes, look-ups and discovery.
class Observers {
 public:
  // `options` and `log` must outlive it.
  Observers(const Options& options, Log& log, Notify notify);

  // They look at nothing until Follow.
  absl::Status Start();
  // To be called a moment before Stop.
  void BeforeReload();
  // Ends probes and discovery, and closes their descriptors, some of which would outlive an exec.
  void Stop();
  // Starts them again if they are not running. Returns when to try again, or kNever if they run.
  Time Restart(Time now);
  bool running() const { return prober_ && (discovery_ || !options_.discover); }

  // Hands over what they have found.
  void Report(Registry& registry, Time now);
  // Points them at the registry's backends and names, and at `more_names`.
  void Follow(Registry& registry, std::set<std::string> more_names);
  // What keeps them from their work.
  void AddWarnings(const Registry& registry, Warnings& warnings) const;

 private:
  Warn WarnAs(const char* event) const;

  const Options& options_;
  Log& log_;
  const Notify notify_;
  std::unique_ptr<CredentialWatch> credentials_;
  std::unique_ptr<Prober> prober_;
  std::unique_ptr<Discovery> discovery_;
  Resolver resolver_;
  std::vector<Address> probed_;
  std::set<std::string> names_;
  Time restart_at_ = kLongAgo;
  std::string restart_failure_;
};

}  // namespace apilb
