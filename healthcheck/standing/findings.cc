#include "healthcheck/standing/findings.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace apilb {
namespace {

// A client whose ClientHello goes unanswered waits at least this long for another backend's answer.
constexpr Duration kUnansweredDelay = std::chrono::seconds(1);

// Whether the backend has left too many clients without an answer since the latest check. One
// address alone counts only if no other has been served here lately, as on a node.
bool LeavesClientsUnanswered(const Findings::Checks& checks, ClientSet served) {
  const ClientSet clients = checks.unanswered_clients;
  return checks.unanswered * Findings::kPassesPerFailure > checks.answered &&
         (std::popcount(clients) > 1 || (served & ~clients) == 0);
}

void CountFailure(Findings::Checks& checks, int fall, Time now) {
  const int full = Findings::kPassesPerFailure * fall;
  checks.debt = std::max(checks.debt, std::min(checks.debt + Findings::kPassesPerFailure, full));
  if (checks.failing || checks.debt <= full - Findings::kPassesPerFailure) return;
  checks.failing = true;
  if (now < checks.cleared_at + Findings::kRelapseWithin) {
    checks.debt = full * Findings::kRelapseFactor;
  }
}

void CountCheck(Findings::Checks& checks, const Verdict& verdict, ClientSet served,
                const CheckOptions& check, Time now) {
  if (checks.debt == 0 && checks.slow_in_a_row == 0) checks.bad_since = now;
  const bool passed = verdict.kind != Verdict::Kind::kFreshFailed;
  checks.checked_at = now;
  checks.delay = passed ? verdict.took : verdict.slow ? check.connect_timeout : Findings::kBroken;
  const bool slow = checks.delay > Findings::kQuickCheck && checks.delay < Findings::kBroken;
  checks.slow_in_a_row = slow ? std::min(checks.slow_in_a_row + 1, check.fall) : 0;

  if (!passed) {
    checks.failure = verdict.reason;
    checks.failure_delay = checks.delay;
    checks.by_clients = false;
    CountFailure(checks, check.fall, now);
  } else if (LeavesClientsUnanswered(checks, served)) {
    // With few clients the first failure is paid for before the second comes.
    if (checks.by_clients) CountFailure(checks, check.fall, now);
    checks.failure = "it leaves clients' ClientHellos unanswered, although it answers apilb's own";
    checks.failure_delay = kUnansweredDelay;
    checks.by_clients = true;
    CountFailure(checks, check.fall, now);
  } else if (checks.debt > 0 && --checks.debt == 0 && std::exchange(checks.failing, false)) {
    checks.cleared_at = now;
  }
  checks.answered = checks.unanswered = checks.unanswered_clients = 0;
}

}  // namespace

void Voices::Add(const Evidence& evidence, Time now) {
  if ((evidence.served | evidence.gave_up | evidence.unanswered_clients) == 0) return;
  if (now >= since + kPeriod) {
    const bool follows = now < std::exchange(since, now) + 2 * kPeriod;
    served_before = follows ? served_now : 0;
    gave_up_before = follows ? gave_up_now : 0;
    served_now = gave_up_now = 0;
  }
  served_now |= evidence.served;
  gave_up_now |= evidence.gave_up;
  ever_served |= evidence.served;
}

void Findings::OnProbe(const Verdict& verdict, const CheckOptions& check, Time now) {
  using Kind = Verdict::Kind;
  // Under --check=tcp every probe makes a new connection, and there are no other fresh checks.
  const bool connected = check.mode == CheckMode::kTcp && verdict.kind == Kind::kReady;
  if (connected || verdict.kind == Kind::kFreshPassed || verdict.kind == Kind::kFreshFailed) {
    CountCheck(checks, verdict, voices.served(), check, now);
  } else if (verdict.kind == Kind::kCertificate) {
    SeenCertificate& known =
        verdict.server_name.empty() ? certificate : by_name[verdict.server_name];
    if (known.seen() && known.fingerprint != verdict.certificate.fingerprint) {
      replaced_at = now;
      voices = {};
    }
    known = verdict.certificate;
  }
}

void Findings::ForgetStale(HealthState state, CheckMode mode,
                           const std::vector<std::string>& names) {
  // Only a backend that answers and verifies gets fresh checks.
  if (Rank(state) > kWorstUsableRank || mode == CheckMode::kNone) checks = {};
  if (mode != CheckMode::kHttps) certificate = {};
  std::erase_if(by_name, [&](const auto& entry) {
    return mode != CheckMode::kHttps || std::ranges::count(names, entry.first) == 0;
  });
}

void Findings::OnClients(const Evidence& evidence, Time now) {
  voices.Add(evidence, now);
  checks.answered += evidence.answered;
  checks.unanswered += evidence.unanswered;
  checks.unanswered_clients |= evidence.unanswered_clients;
  if (evidence.answered > 0 && !checks.failing) checks.by_clients = false;
}

}  // namespace apilb
