#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "control/registry/order_outcome.h"
#include "healthcheck/probe/prober.h"

namespace apilb {

// Probes the addresses that one order would add, before they become backends. The results stay out
// of the pool's registry, so a refused order leaves no trace. The OrderQueue owns one for each
// order that is waiting for probes.
class OrderTrial {
 public:
  // How the pool would probe the addresses once the order is applied.
  struct Method {
    CheckOptions check;
    std::function<absl::StatusOr<std::unique_ptr<Prober>>()> start;
  };

  // Probes `addresses`, and takes in the verdicts that have come. If probes cannot start, the
  // addresses stay unprobed. See Health::OnProbe for `ever_admitted`.
  void Advance(const std::vector<Address>& addresses, const Method& method, bool ever_admitted,
               Time now);
  const Candidates& found() const { return found_; }

 private:
  std::unique_ptr<Prober> prober_;
  std::vector<Address> probed_;
  Candidates found_;
};

}  // namespace apilb
