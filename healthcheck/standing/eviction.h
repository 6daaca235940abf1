#pragma once

#include <cstdint>

#include "dataplane/base/clock.h"
#include "healthcheck/probe/check_options.h"
#include "healthcheck/probe/health.h"

namespace apilb {

// A summary of the other active backends of a pool, to which one backend's clients could move.
struct Alternatives {
  // Takes an active backend into account.
  void Add(const Health& health);

  // Whether at least one of those backends is in each of these states.
  bool ready = false;
  bool unauthorized = false;
  // With a long --check-interval the states may be out of date. These are the times of the latest
  // answer from any backend in either state, and of the latest passed probe of a ready one.
  Time answered_at = kLongAgo;
  Time passed_at = kLongAgo;
};

// Decides when to close the open connections of one backend, so that their clients reconnect
// elsewhere. They are evicted when the backend has been silent for --evict-after, and moved off
// when it alone has lacked etcd for --evict-unready-after. Both need a working alternative.
//
// The control thread keeps one for each backend. It does no I/O and reads no clock.
class Eviction {
 public:
  enum class Action : uint8_t {
    kKeep,
    kEvict,    // Reset all the connections now.
    kMoveOff,  // Close them evenly over kMoveOffPeriod, for as long as this stays the action.
  };
  static constexpr Duration kMoveOffPeriod = std::chrono::seconds(60);

  // The state that a reload hands over. Each time says since when a condition has held, and is
  // kNever while it does not hold. The times stay valid across exec.
  struct Snapshot {
    Time alternative_since = kNever;  // Another backend has been ready or unauthorized.
    Time alone_since = kNever;        // This backend has lacked etcd while another has been ready.

    friend bool operator==(const Snapshot&, const Snapshot&) = default;
  };

  Eviction() = default;
  explicit Eviction(const Snapshot& snapshot) : known_(snapshot) {}

  // Call this for every backend after new verdicts or a change of membership, and a few times a
  // second for an unreachable backend that has connections. `last_heard` is when the backend last
  // sent a byte to a client. A second call with a later `last_heard` may withdraw kEvict.
  Action Decide(const Health& health, Time last_heard, Alternatives alternatives,
                const CheckOptions& options, Time now);

  // Whether the backend is silent, and no alternative has answered since that silence began. The
  // fault may then be in apilb's own network. The alternatives do not count until they answer
  // again, so the caller should request probes of them.
  static bool DoubtsAlternatives(const Health& health, Alternatives alternatives,
                                 const CheckOptions& options);

  const Snapshot& snapshot() const { return known_; }

 private:
  Snapshot known_;
};

}  // namespace apilb
