#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "healthcheck/probe/probe_memory.h"
#include "healthcheck/transport/seen_certificate.h"

namespace apilb {

// What one probe or fresh check found. ProbePolicy produces verdicts, and Health and Findings
// consume them.
struct Verdict {
  enum class Kind : uint8_t {
    kReady,         // 200.
    kUnauthorized,  // 401.
    kForbidden,     // 403.
    kUnready,       // Another status, or no proper answer on a connection that worked.
    kLate,          // Handshakes work, and the answer has not come.
    kStopping,      // The shutdown check fails.
    kRefused,       // The port is closed.
    kUnreachable,   // No route, or no handshake.
    kSignOfLife,    // A silent backend has sent a byte. This changes no HealthState.
    // The remaining kinds change no HealthState either.
    kFreshPassed,  // A new connection's large request was answered.
    kFreshFailed,  // A fresh check failed while the kept connection works.
    kCertificate,  // A handshake has shown `certificate`.
    kNote,         // No finding. It only carries a new value of `memory`.
  };

  Kind kind = Kind::kReady;
  std::string reason;        // Printable ASCII, at most kMaxReasonSize bytes.
  bool admitted = false;     // The backend let the probe in and ran its checks.
  bool etcd_failed = false;  // One of the failed checks is about etcd.
  bool starting = false;     // One of the failed checks is a hook that runs only at start-up.
  bool slow = false;         // With kFreshFailed: the handshake timed out, as it does under load.
  // With kUnreachable: how long the backend has sent no byte to any probe. Time in which apilb was
  // paused or could not probe is left out.
  Duration silence{};
  Stall stall = Stall::kNone;  // With kUnreachable: the step at which a new connection timed out.
  // Why the last certificate that a probe checked failed verification. The verdict then rests on a
  // probe without verification or credentials. Empty if it passed, or if there is no CA.
  std::string distrust;
  // With `distrust`: the certificate would fail under any CA and server name, as when it has
  // expired. apilb's settings cannot be the cause, so clients fail too.
  bool certificate_invalid = false;

  Duration took{};     // With kFreshPassed: the time from the connect to the answer.
  ProbeMemory memory;  // With kNote.
  SeenCertificate certificate;
  // With kCertificate: the clients' name that was asked for, or empty for --check-server-name.
  std::string server_name;
};

// A verdict, and the backend that it is about.
struct ProbeReport {
  Address backend;
  Verdict verdict;
  std::optional<Duration> latency;  // Set only if the probe was answered.
};

inline constexpr size_t kMaxReasonSize = 240;
// How the reason begins if the answer names the checks that failed.
inline constexpr const char* kFailedChecks = "failed checks: ";

// Judges an HTTP answer. The body may be anything, and may be cut short.
Verdict JudgeAnswer(int status, std::string_view body);

// Makes any text safe to show as a reason. Bytes other than printable ASCII become '?', and text
// that is longer than kMaxReasonSize is cut to that size and ends in "...".
std::string AsReason(std::string_view text);

// Formats a time limit for the end of a reason, as in " within 2s".
std::string Within(Duration limit);

}  // namespace apilb
