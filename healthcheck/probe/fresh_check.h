#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "healthcheck/probe/channel.h"
#include "healthcheck/probe/probe.h"
#include "healthcheck/probe/probe_memory.h"

namespace apilb {

// Does now and then what a client does, and a probe on a kept connection does not: it connects,
// makes a handshake and sends more than one full packet. Any answer passes. It reads no clock.
//
// It looks for faults of new connections alone. So a failure counts only once a later probe has
// been answered: a backend that answers nothing is ProbePolicy's to judge.
class FreshCheck {
 public:
  // The gap between checks that pass, in intervals. Each costs the apiserver a handshake, for every
  // node that runs apilb, so they are nearly as rare as finding a bad certificate in ten allows.
  static constexpr double kShortestGap = 8;
  static constexpr double kLongestGap = 9.5;
  static constexpr size_t kMaxUnderWay = 3;

  struct Result {
    Outcome outcome;
    Stall stall = Stall::kNone;  // Where it failed, unless it got through the handshake.
    Duration took{};
  };

  FreshCheck(const ProbeContext& context, const Address& backend)
      : context_(context), backend_(backend) {}

  // Makes the first check come within an interval, since a reload must not put it off. `failing`
  // is whether the last ones failed.
  void Resume(bool failing);
  // Brings the next check forward, to GapInTrouble after the last.
  void StartSoon(Time now);
  // Makes one due, however recent the last.
  void StartNow(Time now) { next_ = now; }
  // Starts a check if one is due, and returns when the next is.
  Time StartIfDue(Time now);
  // `answered` is when the last probe that got an answer began. Call it until it gives nothing.
  std::optional<Result> TakeResult(Time answered, Time now);
  // Gives up those under way.
  void Cancel() { attempts_.clear(); }

  bool busy() const { return !attempts_.empty(); }
  // Whether a check is overdue, and only a probe that begins after `last_probe` could make it
  // count.
  bool NeedsProbe(Time last_probe, Time now) const;
  // Whether a probe that began at `answered` has been answered, and an earlier SYN has not.
  bool Overtaken(Time answered) const;
  // The last certificate seen since the last call, if there was one.
  SeenCertificate TakeCertificate();

 private:
  // For how long an overdue check waits for a probe to be answered.
  static constexpr Duration kWaitForProbe = std::chrono::seconds(1);

  struct Attempt {
    std::unique_ptr<Channel> channel;
    Time started;
    Time counts_from;  // An answer to a probe that began this late makes its failure count.
    std::optional<Outcome> failure;
  };

  Result Failure(const Attempt& attempt) const;
  // From `least` to `most` intervals, by chance.
  Duration Gap(double least, double most) const;

  const ProbeContext& context_;
  const Address backend_;
  std::vector<Attempt> attempts_;  // Oldest first.
  Time next_ = kNever;             // kNever until the first is planned.
  Time last_started_ = kLongAgo;
  bool resumed_ = false;
  int passes_owed_ = 0;  // Until then a check comes every GapInTrouble.
  SeenCertificate certificate_;
};

}  // namespace apilb
