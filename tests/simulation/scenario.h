#pragma once

#include <cstddef>

#include "dataplane/shared/backend_set.h"
#include "dataplane/shared/relay_options.h"
#include "healthcheck/probe/check_options.h"
#include "tests/fake/dice.h"
#include "tests/fake/faults.h"

namespace apilb {

// What a seed decides before its run begins. Most kinds of trouble are off in any one run, so that
// the frequent ones do not end every connection before a rare one can happen.
struct Scenario {
  static constexpr int kMaxSimulatedWorkers = 3;

  explicit Scenario(Dice& dice);
  // Chooses again what a handover may change.
  void Reconfigure(Dice& dice);

  bool short_of_descriptors() const { return faults.descriptors < Faults().descriptors; }

  Faults faults;
  RelayOptions relay;
  CheckOptions check;
  BackendSet balancing;  // Without members.
  bool routed = false;   // The first frontend waits for a name, though no client has one.
  uint32_t pool_limit = UINT32_MAX;
  size_t frontends = 1;
  size_t servers = 1;
  size_t clients = 1;
  size_t longest_stream = 1;
  int steps = 0;

  // How often each of these happens in a thousand steps.
  struct Rates {
    size_t client_breaks = 0;
    size_t session_breaks = 0;
    size_t stalls = 0;
    size_t server_changes = 0;
    size_t membership_changes = 0;
    size_t cuts = 0;
    size_t handovers = 0;
    size_t pauses = 0;
    size_t waits = 0;
  } rates;
};

}  // namespace apilb
