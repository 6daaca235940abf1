#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "healthcheck/probe/channel.h"
#include "healthcheck/probe/fresh_check.h"
#include "healthcheck/probe/health.h"
#include "healthcheck/probe/probe.h"
#include "healthcheck/probe/probe_memory.h"
#include "healthcheck/probe/silence.h"
#include "healthcheck/probe/verdict.h"

namespace apilb {

// Decides for one backend when to probe it, and what its answers and silences mean.
//
// Slow is not dead. While a probe goes unanswered, a fresh handshake starts every second. If one
// works the backend is merely late; if none does it is unreachable, and its silence is measured
// until any byte comes on any of them. While probes are answered, a FreshCheck looks for what their
// kept connection hides.
//
// Only a backend that is well waits a whole interval for its next probe; see pace.h.
//
// It reads no clock, and reaches the network only through Channels. The prober hands it times that
// stand still while apilb is paused.
class ProbePolicy {
 public:
  // How often it looks at a probe that is under way.
  static constexpr Duration kTick = std::chrono::milliseconds(100);

  // Appends to `reports`, which outlives it. It goes on from `known`, which earlier probes found.
  ProbePolicy(const ProbeContext& context, const Address& backend,
              std::vector<ProbeReport>& reports, const Health::Snapshot& known);

  // A client could not connect, which the kept connection would not show.
  void RequestFreshCheck(Time now);
  // Somebody waits for a sign of life. A probe begins within GapWhileAwaited, unless one is under
  // way.
  void RequestProbe();
  // The kept connection is about to be lost. Only while it lasts can dropped SYNs be told from a
  // host that has vanished.
  void BeforeReload(Time now);
  // Does all that is due, and returns when to call again at the latest.
  Time Advance(Time now);

  // Whether its last probe was answered, and the next is not yet late.
  bool answers(Time now) const {
    return last_answered_ >= probe_started_ || (last_answered_ >= previous_started_ &&
                                                probe_.busy() && now < probe_started_ + kLateAfter);
  }

  // Whether what ProbeContext::warn was told still holds.
  bool cannot_probe() const { return in_trouble_; }
  bool credentials_rejected() const { return probe_.credentials_rejected(); }

 private:
  static constexpr Duration kLateAfter = std::chrono::seconds(1);
  static constexpr size_t kMaxHandshakes = 8;

  struct Handshake {
    std::unique_ptr<Channel> channel;
    Time started;
    bool overdue = false;
  };

  void StartProbe(Time now);
  void FollowProbe(Time now);
  void FinishProbe(const Outcome& outcome, Time now);
  void ScheduleProbe(Time now);
  void FollowVerdicts(size_t first, Time now);
  Duration Gap() const;

  bool MayYetBeEvicted(Time now) const;
  void StartHandshake(Time now);
  void FollowHandshakes(Time now);
  void OnHandshakeWorked(bool overdue, Time now);
  Duration Patience() const;
  Duration LongestWait() const;
  bool HasWaitedEnough(Duration age, bool accepted) const;

  void FollowFreshChecks(Time now);
  void OnFreshResult(const FreshCheck::Result& result, Time now);
  void OnNewConnection(Duration took);
  void OnCertificate(const SeenCertificate& seen);

  void ReportLongSilence(Time now);
  void ReportMemory(Time now);
  void OnFailure(const Outcome& outcome, Time now);
  void OnOverdue(bool accepted, Time started, Time now);
  void OnSignOfLife();
  void ReportUnreachable(std::string reason, Stall stall, Time now);
  void Report(Verdict verdict, std::optional<Duration> latency = std::nullopt);

  const ProbeContext& context_;
  const Address backend_;
  std::vector<ProbeReport>& reports_;

  // What its verdicts add up to, which sets the pace. The owner of the reports keeps the real one.
  Health health_;
  bool admitted_;

  Probe probe_;
  Time probe_started_ = kLongAgo;
  Time previous_started_ = kLongAgo;
  bool probe_overdue_ = false;
  Time next_probe_ = kLongAgo;
  Time last_extra_probe_ = kLongAgo;
  Time last_answered_ = kLongAgo;  // When the last probe that got an answer began.

  Time reload_announced_at_ = kLongAgo;  // Until a probe that began since is answered.

  FreshCheck fresh_;
  std::string no_way_in_;  // Why fresh checks get no TCP connection. Empty if they do.

  std::vector<Handshake> handshakes_;  // Oldest first.
  Time next_handshake_ = kNever;       // kNever unless a probe is unanswered.

  Silence silence_;
  Duration reported_silence_;
  std::string unreachable_reason_;  // Empty unless that was the last finding.
  bool in_trouble_ = false;

  SeenCertificate certificate_;
  Verdict last_note_;
};

}  // namespace apilb
