#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "control/base/warnings.h"
#include "control/listen/path_trial.h"
#include "control/registry/registry.h"
#include "dataplane/shared/backend_set.h"

namespace apilb {

// For a pool with --transparent, finds out how each backend on this host can be reached from a
// client's own address. Kernel routes can vanish and backends can restart, so each path is tried
// again from time to time. A backend without such a path is reached from apilb's own address. A
// Pool owns it.
class TransparentPaths {
 public:
  // Starts and finishes the tests of paths (see PathTrial) that are due. Returns when to call
  // again.
  Time Advance(const Registry& registry, const Locality& locality, Time now);
  // Makes the test of every path due at once, because this host's routes may have changed.
  void OnRoutesChanged();

  bool settled() const;  // Whether no path is being tested.
  std::vector<TransparentPath> paths() const;
  // Returns the first known fault in the path to a backend of the config.
  absl::Status fault(const Registry& registry) const;
  void AddWarnings(const Registry& registry, Warnings& warnings) const;

 private:
  struct Entry {
    PathTrial::Outcome outcome;
    std::optional<PathTrial> trial;
    Time next_trial = kLongAgo;
    bool doubted = false;  // The path's last test found a fault, which the next one must confirm.

    // Looks for a client whose address a NAT rule changes on its way to the backend.
    void LookForNat(Time now);

    Time next_nat_look = kLongAgo;
    bool nat_suspected = false;  // The last look found such a client.
    std::string rewritten_ip;    // Set once two looks in a row have found one.
  };

  std::map<Address, Entry> entries_;
};

}  // namespace apilb
