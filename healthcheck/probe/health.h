#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "dataplane/base/clock.h"
#include "healthcheck/probe/check_options.h"
#include "healthcheck/probe/probe_memory.h"
#include "healthcheck/probe/verdict.h"

namespace apilb {

enum class HealthState : uint8_t {
  kReady,
  kUnknown,
  kUnauthorized,
  kUnready,
  kStopping,
  kRefused,
  kUnreachable,
  kUntrusted,
  kUnresolved,  // Of a name without addresses. No verdict leads here.
};

inline constexpr auto kHealthStateNames =
    std::to_array<std::string_view>({"ready", "unknown", "unauthorized", "unready", "stopping",
                                     "refused", "unreachable", "untrusted", "unresolved"});
static_assert(kHealthStateNames.size() == static_cast<size_t>(HealthState::kUnresolved) + 1);

constexpr const auto& NamesOf(HealthState /*any*/) { return kHealthStateNames; }
constexpr std::string_view Name(HealthState state) {
  return kHealthStateNames[static_cast<size_t>(state)];
}
std::optional<HealthState> HealthStateNamed(std::string_view name);

// New connections go to the lowest rank that has an active member.
int Rank(HealthState state);
inline constexpr int kWorstUsableRank = 3;
inline constexpr int kNoRank = 6;  // Of kUnresolved.

// The health of one backend, from its verdicts. It does no I/O and reads no clock.
class Health {
 public:
  // All that it knows. The times stay valid across exec.
  struct Snapshot {
    HealthState state = HealthState::kUnknown;
    std::string reason = "not probed yet";  // Empty when ready.
    Time since = kLongAgo;                  // When the state began.
    Time probed_at = kLongAgo;              // When the last verdict came.
    Time recovered_at = kLongAgo;           // When it last came back from a failure.
    int passes = 0;                         // In a row, toward --check-rise.
    int failures = 0;                       // In a row, toward --check-fall.
    bool etcd_failed = false;               // In its last answer.
    Duration silence{};                     // See Verdict::silence.
    // Why new connections of probes fail while the kept one is answered. Empty if they do not.
    std::string fresh_failure;
    bool fresh_slow = false;         // They are only slow. See Verdict::slow.
    int64_t certificate_expiry = 0;  // Of the last one seen, in Unix seconds. 0 if none has been.
    int fresh_streak = 0;  // Fresh checks in a row that speak against `fresh_failure` as it is.
    ProbeMemory memory;
    Time noted_at = kLongAgo;    // When `memory` came.
    Stall stall = Stall::kNone;  // See Verdict::stall.
    // See Verdict::distrust. While it is set, `state` is what unverified probes find.
    std::string distrust;
    uint64_t certificate_fingerprint = 0;  // Of the last one seen. See SeenCertificate.
    bool certificate_invalid = false;      // See Verdict::certificate_invalid.

    friend bool operator==(const Snapshot&, const Snapshot&) = default;
  };

  explicit Health(Time now) : known_{.since = now} {}
  explicit Health(Snapshot snapshot)
      : known_(std::move(snapshot)),
        answered_at_(IsInService(known_.state) && known_.failures == 0 ? known_.probed_at
                                                                       : kLongAgo) {}

  // `ever_admitted` is whether any verdict so far, of any backend, had Verdict::admitted: then a
  // 403 comes from an apiserver that is starting. Returns whether the state changed.
  bool OnProbe(const Verdict& verdict, const CheckOptions& options, bool ever_admitted, Time now);

  // What can be expected for a new client that is sent to the backend, from best to worst.
  enum class Prospect : uint8_t {
    kGood,        // It answers probes, or has not been probed yet.
    kSlow,        // Its handshakes are overdue, but it was heard within --check-timeout.
    kUnverified,  // One of those two, with a certificate that fails apilb's CA.
    kNone,
  };
  Prospect prospect(const CheckOptions& options) const;

  // Makes the rank and `in_service` go by the unverified probes. That is for when no backend of the
  // pool verifies, since the fault is then more likely in apilb's copy of the CA.
  void OverlookDistrust(bool overlook) { overlooks_distrust_ = overlook; }

  // One that answers with a certificate that fails is kUntrusted, whatever its answer.
  HealthState state() const {
    return !trusted() && Rank(known_.state) <= kWorstUsableRank ? HealthState::kUntrusted
                                                                : known_.state;
  }
  const std::string& reason() const {
    return state() == known_.state ? known_.reason : known_.distrust;
  }
  bool trusted() const { return known_.distrust.empty(); }
  int rank() const { return Rank(CountedState()); }
  bool in_service() const { return IsInService(CountedState()); }
  Time since() const { return known_.since; }
  // Where slow start begins. kLongAgo for a backend that has never failed.
  Time recovered_at() const { return known_.recovered_at; }
  // The last verdict that rested on a word from the backend.
  Time answered_at() const { return answered_at_; }
  const Snapshot& snapshot() const { return known_; }

 private:
  static bool IsInService(HealthState state) {
    return state == HealthState::kReady || state == HealthState::kUnauthorized;
  }
  HealthState CountedState() const {
    const bool overlooked = overlooks_distrust_ && !known_.certificate_invalid;
    return trusted() || overlooked ? known_.state : HealthState::kUntrusted;
  }
  void Judge(const Verdict& verdict, const CheckOptions& options, bool ever_admitted, Time now);
  void CountFreshCheck(const Verdict& verdict, const CheckOptions& options);
  void Pass(int rise, Time now);
  void Fail(std::string_view reason, int fall, Time now);
  void Enter(HealthState state, std::string_view reason, Time now);

  Snapshot known_;
  Time answered_at_ = kLongAgo;
  bool overlooks_distrust_ = false;
  int broken_in_a_row_ = 0;  // Fresh checks that failed, and were not slow.
};

}  // namespace apilb
