#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "control/registry/rebalance.h"
#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"

namespace apilb {

// Decides when --auto-rebalance starts a round. It does no I/O and reads no clock.
//
// Closing a connection costs a client its watches, so three rules keep it from going on and on:
// - The same backend must be clearly off its share at every look, among the same backends.
// - No round follows one whose clients did not arrive where they were meant to.
// - Each round doubles the wait for the next, until the load has long been even. So the wait
//   outgrows the good spells of a backend that keeps failing.
class AutoRebalance {
 public:
  // All that it knows. The times stay valid across exec.
  struct Snapshot {
    std::map<Address, uint32_t> weights;  // Of those that take clients.
    Time since = kNever;                  // When the two sets were begun. kNever in a pause.
    std::set<Address> heavy;              // At every look since. Both are empty while it is even.
    std::set<Address> light;
    uint32_t rounds = 0;                  // Since it was last even for long.
    uint32_t closed = 0;                  // By the last round. 0 once that no longer matters.
    std::map<Address, uint32_t> lacking;  // What those below their share had before that round.

    friend bool operator==(const Snapshot&, const Snapshot&) = default;
  };

  enum class Finding : uint8_t {
    kWait,
    kDue,     // Call Begin, now or after a later look.
    kFutile,  // It would be due, but the last round did not help.
  };

  explicit AutoRebalance(Snapshot snapshot) : known_(std::move(snapshot)) {}

  // `portions` have been through Apportion. `after` is the flag's value.
  Finding Look(std::span<const Portion> portions, Duration after, Time now);
  // In place of Look, while something else moves clients. The wait begins anew afterwards, and the
  // last round is no longer judged.
  void Pause();
  // The next Look follows the end of the round.
  void Begin(std::span<const Portion> portions);

  const Snapshot& snapshot() const { return known_; }

 private:
  bool even() const { return known_.heavy.empty() && known_.light.empty(); }
  void Follow(std::span<const Portion> portions, Time now);
  bool LastRoundHelped(std::span<const Portion> portions) const;

  Snapshot known_;
};

}  // namespace apilb
