#pragma once

#include <chrono>
#include <memory>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "healthcheck/probe/channel.h"
#include "healthcheck/probe/probe.h"
#include "healthcheck/probe/probe_memory.h"

namespace apilb {

// Learns which protocol one extra port speaks, and chooses the probe that suits it. Only a TLS
// handshake shows that the port's program is running, but a TLS server logs every connection that
// ends without a complete handshake. So the probe depends on the protocol:
//
//   kUnknown       Channel::Knock, which the program never sees.
//   kPlain         An ordinary connect.
//   kTls           A complete handshake.
//   kMutualTls,    Channel::Knock. The port would log a handshake, so it gets one only when there
//   kRefusingTls   is a reason to doubt that its program is running.
//
// The protocol is learnt from a survey: a handshake that runs beside the probes and has no effect
// on the port's health. A survey that settles nothing is repeated after ever longer pauses.
//
// The port's ProbePolicy owns this object, and uses it on the probe thread. It reads no clock.
class PortProbe {
 public:
  static constexpr Duration kFirstPause = std::chrono::seconds(1);
  static constexpr Duration kLongestPause = std::chrono::hours(1);

  // `known` is what earlier probes learnt, as before a reload.
  PortProbe(const ProbeContext& context, const Address& port, PortProtocol known)
      : context_(context), port_(port), protocol_(known) {}

  // Makes the probes of a TLS port handshakes, until one of them is answered.
  void Doubt() { in_doubt_ = true; }
  // Returns a channel on which a probe has been started. Its outcome must be passed to OnOutcome.
  std::unique_ptr<Channel> Start(Time now);
  void OnOutcome(const Outcome& outcome, Time now);
  // Follows the survey, if one is under way, and returns whether it still is.
  bool FollowSurvey(Time now);

  PortProtocol protocol() const { return protocol_; }
  // Whether the probes are handshakes at present.
  bool shakes_hands() const { return in_doubt_ && protocol_ >= PortProtocol::kTls; }

 private:
  std::unique_ptr<Channel> StartHandshake() const;

  const ProbeContext& context_;
  const Address port_;
  PortProtocol protocol_;
  bool in_doubt_ = false;
  Time next_routine_handshake_ = kLongAgo;

  std::unique_ptr<Channel> survey_;
  Time survey_started_ = kLongAgo;
  Time next_survey_ = kLongAgo;
  Duration pause_ = kFirstPause;
};

}  // namespace apilb
