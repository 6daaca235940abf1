#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "dataplane/address.h"
#include "dataplane/clock.h"

namespace apilb {

// What one probe found.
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
    kUntrusted,     // The certificate fails verification.
    kSignOfLife,    // A byte came from a backend that had been silent. It changes no state.
  };

  Kind kind = Kind::kReady;
  std::string reason;        // Printable ASCII, at most kMaxReasonSize bytes.
  bool admitted = false;     // The backend let the probe in and ran its checks.
  bool etcd_failed = false;  // One of the failed checks is about etcd.
  // With kUnreachable: for how long no probe has drawn a byte. Time in which apilb was paused or
  // could not probe is left out.
  Duration silence{};
};

struct ProbeReport {
  Address backend;
  Verdict verdict;
  std::optional<Duration> latency;  // Only of a probe that was answered.
};

inline constexpr size_t kMaxReasonSize = 240;

// Judges an HTTP answer. The body may be anything, and may be cut short.
Verdict JudgeAnswer(int status, std::string_view body);

// Makes any text fit to be a reason: other bytes than printable ASCII become '?', and what is over
// kMaxReasonSize becomes "...".
std::string AsReason(std::string_view text);

}  // namespace apilb
