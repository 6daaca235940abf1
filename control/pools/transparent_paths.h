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

// Keeps track of how the backends of a --transparent pool that are on this host can be reached from
// a client's address. Routes can vanish and backends can start anew, so it keeps trying them. One
// with no such path is reached in the usual way.
class TransparentPaths {
 public:
  // Returns when to call again.
  Time Advance(const Registry& registry, const Locality& locality, Time now);
  // The routes may have changed.
  void Hurry();

  bool settled() const;  // No trial is under way.
  std::vector<TransparentPath> paths() const;
  // The first that is known of a backend that the config names.
  absl::Status fault(const Registry& registry) const;
  void AddWarnings(const Registry& registry, Warnings& warnings) const;

 private:
  struct Entry {
    PathTrial::Outcome outcome;
    std::optional<PathTrial> trial;
    Time next_trial = kLongAgo;
    bool doubted = false;  // The last trial found a fault, which the next is to confirm.

    // Looks for a client whose address a NAT rule changes on its way to the backend.
    void LookForNat(Time now);

    Time next_nat_look = kLongAgo;
    bool nat_suspected = false;  // The last look found such a client.
    std::string rewritten_ip;    // Set once two looks in a row have found one.
  };

  std::map<Address, Entry> entries_;
};

}  // namespace apilb
