#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "healthcheck/probe/channel.h"
#include "healthcheck/probe/probe.h"
#include "healthcheck/probe/probe_memory.h"

namespace apilb {

// Schedules and runs the fresh checks of one backend. Probes reuse one connection and send small
// packets, so they miss faults that only new clients meet, such as a full listen queue, a replaced
// certificate or a wrong MTU. A fresh check opens a new connection, does the TLS handshake and
// sends a request that is larger than one packet. Any HTTP answer is a pass.
//
// An apiserver may show another certificate for another server name. So each check also makes a
// bare handshake for each of ProbeContext::server_names, only to see that certificate.
//
// A check that times out or breaks is reported only once a later probe has been answered. That
// shows that the fault is limited to new connections. A backend that answers nothing at all is left
// to ProbePolicy.
//
// A ProbePolicy owns this object and uses it on the probe thread. It reads no clock.
class FreshCheck {
 public:
  // While checks pass, the gap between them is chosen at random from this range, in units of
  // --check-interval. Each check costs the apiserver a handshake for every node that runs apilb, so
  // they are as rare as they can be while a bad certificate is still found within ten intervals.
  static constexpr double kShortestGap = 8;
  static constexpr double kLongestGap = 9.5;
  static constexpr size_t kMaxUnderWay = 3;

  struct Result {
    Outcome outcome;
    Stall stall = Stall::kNone;  // The step that timed out, if it was the connect or the handshake.
    Duration took{};
  };

  FreshCheck(const ProbeContext& context, const Address& backend)
      : context_(context), backend_(backend) {}

  // Call this after a reload. It makes the first check start within one interval, so that frequent
  // reloads cannot put checks off for ever.
  void Resume() { resumed_ = true; }
  // Makes the next check start as soon as GapInTrouble has passed since the last one started.
  void StartSoon(Time now);
  // Starts a check if one is due, and returns when the next is.
  Time StartIfDue(Time now);
  // Returns the result of a check that has passed or failed. Call it until it returns nothing.
  // `answered` is the start time of the latest probe that was answered.
  std::optional<Result> TakeResult(Time answered, Time now);
  // Abandons the checks that are under way.
  void Cancel() {
    attempts_.clear();
    by_name_.clear();
  }

  bool busy() const { return !attempts_.empty(); }
  // Whether a check has timed out, and a new probe is needed before that can be reported.
  // `last_probe` is the start time of the latest probe.
  bool NeedsProbe(Time last_probe, Time now) const;
  // The certificates seen since the last call, by the name asked for. The name is empty for
  // --check-server-name.
  std::map<std::string, SeenCertificate> TakeCertificates();

 private:
  // How long a check that has timed out waits for a probe to be answered before it is discarded.
  static constexpr Duration kWaitForProbe = std::chrono::seconds(1);

  struct Attempt {
    std::unique_ptr<Channel> channel;
    Time started;
    // A failure is reported once a probe that started at or after this time is answered.
    Time counts_from;
    std::optional<Outcome> failure;
    bool connected_early = false;  // The handshake left at least half of the time for the request.
  };

  void AskByName();
  Result Failure(const Attempt& attempt) const;
  // A random time between `least` and `most` intervals, multiplied by ProbeContext::crowding.
  Duration Gap(double least, double most) const;

  const ProbeContext& context_;
  const Address backend_;
  std::vector<Attempt> attempts_;  // Oldest first.
  Time next_ = kNever;  // When the next check is due. kNever until the first is scheduled.
  Time last_started_ = kLongAgo;
  bool resumed_ = false;
  bool requested_ = false;  // StartSoon has been called since the latest check began.
  std::map<std::string, std::unique_ptr<Channel>> by_name_;  // The bare handshakes under way.
  std::map<std::string, SeenCertificate> certificates_;
};

}  // namespace apilb
