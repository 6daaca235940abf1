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

// Decides when --auto-rebalance starts a round of closes. The Rebalancer owns it. It does no I/O
// and reads no clock.
//
// Closing a connection costs a client its watches, so three rules keep the rounds from repeating
// without end:
// - One backend must be well above or below its share at every Look during the wait, and the set of
//   backends must not change.
// - No round follows a round whose clients did not reconnect to the underloaded backends.
// - Each round doubles the wait before the next, until the load has been even for long. For a
//   backend that keeps failing, the wait thus becomes longer than its healthy periods.
class AutoRebalance {
 public:
  // The whole state, which a reload hands over. The times stay valid across exec.
  struct Snapshot {
    std::map<Address, uint32_t> weights;  // The weights of the backends that take new clients.
    Time since = kNever;                  // When the present wait began. kNever while paused.
    // The backends that were well above their share (`heavy`) or below it (`light`) at every Look
    // of this wait. Both are empty while the load is even.
    std::set<Address> heavy;
    std::set<Address> light;
    uint32_t rounds = 0;  // How many rounds there have been since the load was last even for long.
    // How many connections the last round closed. Zero once that round is no longer judged.
    uint32_t closed = 0;
    // For each backend that was below its share, its connections before the last round.
    std::map<Address, uint32_t> lacking;

    friend bool operator==(const Snapshot&, const Snapshot&) = default;
  };

  enum class Finding : uint8_t {
    kWait,
    kDue,     // A round is due. Call Begin, now or after a later Look.
    kFutile,  // A round would be due, but the last one did not help.
  };

  explicit AutoRebalance(Snapshot snapshot) : known_(std::move(snapshot)) {}

  // Takes in the present load. Apportion must have filled in the `portions`. `after` is the value
  // of --auto-rebalance.
  Finding Look(std::span<const Portion> portions, Duration after, Time now);
  // Call this instead of Look while something else moves clients. The wait starts again afterwards,
  // and the last round is no longer judged.
  void Pause();
  // Records that a round begins. Do not call Look again until the round has ended.
  void Begin(std::span<const Portion> portions);

  const Snapshot& snapshot() const { return known_; }

 private:
  bool even() const { return known_.heavy.empty() && known_.light.empty(); }
  void Follow(std::span<const Portion> portions, Time now);
  bool LastRoundHelped(std::span<const Portion> portions) const;

  Snapshot known_;
};

}  // namespace apilb
