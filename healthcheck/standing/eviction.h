#pragma once

#include <cstdint>

#include "dataplane/base/clock.h"
#include "healthcheck/probe/check_options.h"
#include "healthcheck/probe/health.h"

namespace apilb {

// Where a backend's clients could go: whether some other active backend is in each state.
struct Alternatives {
  // Takes an active backend into account.
  void Add(const Health& health);

  bool ready = false;
  bool unauthorized = false;
  // With a long interval those may be old news. So: the latest answer of any such backend, and the
  // latest pass of one that is ready.
  Time answered_at = kLongAgo;
  Time passed_at = kLongAgo;
};

// Decides when the open connections of one backend are worth less than new ones elsewhere. It does
// no I/O and reads no clock.
class Eviction {
 public:
  enum class Action : uint8_t {
    kKeep,
    kEvict,    // Reset them all now.
    kMoveOff,  // Close them evenly over kMoveOffPeriod, for as long as this stays the action.
  };
  static constexpr Duration kMoveOffPeriod = std::chrono::seconds(60);

  // All that it knows. The times stay valid across exec, and are kNever while the fact is untrue.
  struct Snapshot {
    Time alternative_since = kNever;  // Another backend has been ready or unauthorized.
    Time alone_since = kNever;        // This one has lacked etcd while another has been ready.

    friend bool operator==(const Snapshot&, const Snapshot&) = default;
  };

  Eviction() = default;
  explicit Eviction(const Snapshot& snapshot) : known_(snapshot) {}

  // Call it for every backend after any verdicts or change of membership, and a few times a second
  // for one that is unreachable and has connections. `last_heard` is when it last sent a client a
  // byte. A second call with a later `last_heard` may take back kEvict.
  Action Decide(const Health& health, Time last_heard, Alternatives alternatives,
                const CheckOptions& options, Time now);

  // Whether it is silent, and the alternatives have shown no life since it fell so. The fault may
  // then be in apilb's own network. They do not count until they are probed, so have that done.
  static bool DoubtsAlternatives(const Health& health, Alternatives alternatives,
                                 const CheckOptions& options);

  const Snapshot& snapshot() const { return known_; }

 private:
  Snapshot known_;
};

}  // namespace apilb
