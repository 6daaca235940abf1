#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "control/registry/backend_table.h"
#include "control/registry/membership.h"

namespace apilb {

// What probes have found of addresses that an order would make backends.
using Candidates = std::map<Address, Health>;

// Compares the backends that an order takes out of service with those that it leaves in service.
// The order is safe if the best backend that it leaves is at least as fit as the best that it
// takes.
class OrderOutcome {
 public:
  // `table` and `now` describe the pool as it is, and `next` as the order would leave it.
  OrderOutcome(const BackendTable& table, const Listings& now, const Listings& next,
               const Candidates& candidates, const CheckOptions& check);

  // Fails with kFailedPrecondition if clients would be worse off, as far as probes have shown.
  absl::Status Check() const;
  // Whether a first probe that has not ended could still change what Check says.
  bool in_doubt() const { return any_unprobed_ && left_ > taken_at_best_; }
  // The addresses that the order puts in service, and that the pool's own probes do not cover.
  const std::vector<Address>& newcomers() const { return newcomers_; }

 private:
  Fitness taken_ = Fitness::kUnusable;  // The best fitness that the order takes out of service.
  Fitness taken_at_best_ = Fitness::kUnusable;  // The same, if unprobed backends are well.
  Fitness left_ = Fitness::kUnusable;           // The best fitness that stays in service.
  bool any_unprobed_ = false;
  std::string best_left_;  // The best backend that is left and its trouble, for the error.
  std::vector<Address> newcomers_;
};

}  // namespace apilb
