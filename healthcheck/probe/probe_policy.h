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
#include "healthcheck/probe/port_probe.h"
#include "healthcheck/probe/probe.h"
#include "healthcheck/probe/probe_memory.h"
#include "healthcheck/probe/silence.h"
#include "healthcheck/probe/verdict.h"

namespace apilb {

// Decides when to probe one backend, and turns its answers and silences into verdicts.
//
// A slow backend must not be taken for a dead one. So while a probe goes unanswered, the policy
// starts a separate TLS handshake every second. If one succeeds, the backend is only late. If none
// does, the backend is unreachable, and its silence is measured until a byte arrives on any of
// these connections. While probes are answered, a FreshCheck looks for the faults that their kept
// connection would hide.
//
// A reload loses the kept connection, but for its socket. If no new connection works afterwards,
// that OldConnection decides whether the backend is dead or only stalls new connections.
//
// Only a healthy backend waits a whole --check-interval for its next probe; pace.h has the shorter
// gaps.
//
// A Prober owns one policy for each backend, and uses it on the probe thread. The policy reaches
// the network only through Channels, and reads no clock. The times that it is given stand still
// while apilb is paused.
class ProbePolicy {
 public:
  // How often Advance must be called while a probe or a check is under way.
  static constexpr Duration kTick = std::chrono::milliseconds(100);

  // Verdicts are appended to `reports`, which must outlive the policy. `known` is what earlier
  // probes found, as before a reload, and `old_socket` is what their TakeSocket returned.
  ProbePolicy(const ProbeContext& context, const Address& backend,
              std::vector<ProbeReport>& reports, const Health::Snapshot& known,
              Descriptor old_socket = {});

  // Asks for a fresh check and a probe ahead of schedule, because a client's attempt to connect
  // failed or stalled. Each is started at most once per GapInTrouble.
  void RequestFreshCheck(Time now);
  // Asks for a probe ahead of schedule, because somebody needs to know whether the backend is
  // alive. It starts GapWhileAwaited after the previous one did, unless a probe is under way.
  void RequestProbe();
  // Does all that is due, and returns when to call again at the latest.
  Time Advance(Time now);
  // Returns the socket that the next policy for this backend should get, if there is one. This
  // policy must not be used afterwards.
  Descriptor TakeSocket() { return probe_.TakeSocket(); }

  // Whether the backend answered its last probe, and the next probe is not yet late.
  bool answers(Time now) const {
    return last_answered_ >= probe_started_ || (last_answered_ >= previous_started_ &&
                                                probe_.busy() && now < probe_started_ + kLateAfter);
  }

  // Whether the backend has yet to answer a probe, and its silence may soon lead to an eviction.
  bool in_doubt(Time now) const { return silence_.running() && silence_.Length(now) <= Patience(); }

  // Whether each of the two troubles that are reported through ProbeContext::warn still lasts.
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
  void FollowKeptConnection(Time now);
  void FollowOldConnection(Time now);
  Duration ProvenSilence(Time now) const;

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
  void OnCertificate(SeenCertificate seen, const std::string& server_name = "");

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

  // A private copy of the backend's health, used only to choose the gap between probes. The Health
  // that routes clients belongs to whoever takes the reports.
  Health health_;
  bool admitted_;

  std::optional<PortProbe> port_;  // Set for an extra port, whose probes it chooses.
  Probe probe_;
  Time probe_started_ = kLongAgo;
  Time previous_started_ = kLongAgo;
  bool probe_overdue_ = false;
  Time next_probe_ = kLongAgo;
  Time last_extra_probe_ = kLongAgo;
  Time last_answered_ = kLongAgo;  // When the last probe that got an answer began.

  bool probe_reconnected_ = false;  // The latest probe has made a new connection.
  // How many kept connections the backend has closed since one last stayed open for an interval.
  int closes_ = 0;

  FreshCheck fresh_;
  std::string no_way_in_;  // Why fresh checks get no TCP connection. Empty if they do.

  std::vector<Handshake> handshakes_;  // Oldest first.
  Time next_handshake_ = kNever;       // kNever unless a probe is unanswered.

  Silence silence_;
  Duration reported_silence_;
  ProbeMemory reported_memory_;
  std::string unreachable_reason_;  // The reason of the last verdict, if that was kUnreachable.
  // apilb itself could not make the last probe, and has warned of that.
  bool in_trouble_ = false;
};

}  // namespace apilb
