#include "healthcheck/probe/verdict.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"

namespace apilb {
namespace {

// The names in lines such as "[-]etcd failed: reason withheld".
std::vector<absl::string_view> FailedChecks(absl::string_view body) {
  std::vector<absl::string_view> names;
  for (absl::string_view line : absl::StrSplit(body, '\n')) {
    if (!absl::ConsumePrefix(&line, "[-]")) continue;
    const absl::string_view name = line.substr(0, line.find_first_of(" \r"));
    if (!name.empty()) names.push_back(name);
  }
  return names;
}

}  // namespace

Verdict JudgeAnswer(int status, std::string_view body) {
  using Kind = Verdict::Kind;
  if (status == 200) return {.kind = Kind::kReady, .admitted = true};
  if (status == 401 || status == 403) {
    return {.kind = status == 401 ? Kind::kUnauthorized : Kind::kForbidden,
            .reason = absl::StrCat("answered ", status,
                                   ": give probes valid credentials with --kubeconfig, "
                                   "--check-cert and --check-key, or --check-token-file")};
  }
  const auto failed = FailedChecks({body.data(), body.size()});
  if (failed.empty()) return {.kind = Kind::kUnready, .reason = absl::StrCat("answered ", status)};

  Verdict verdict{.kind = Kind::kUnready,
                  .reason = AsReason(absl::StrCat(kFailedChecks, absl::StrJoin(failed, ", "))),
                  .admitted = true};
  for (const absl::string_view name : failed) {
    // Only these two checks are about the main etcd. Each further cluster, which
    // --etcd-servers-overrides gives to a few resources such as events, has the checks
    // "etcd-override-N" and "etcd-override-readiness-N". Other watches work without it.
    if (name == "etcd" || name == "etcd-readiness") verdict.etcd_failed = true;
    if (absl::StartsWith(name, "poststarthook/")) verdict.starting = true;
    if (status == 500 && absl::StartsWith(name, "shutdown")) verdict.kind = Kind::kStopping;
  }
  return verdict;
}

std::string AsReason(std::string_view text) {
  std::string reason(text.substr(0, kMaxReasonSize));
  for (char& c : reason) {
    if (!absl::ascii_isprint(c)) c = '?';
  }
  if (text.size() > kMaxReasonSize) reason.replace(kMaxReasonSize - 3, 3, "...");
  return reason;
}

std::string Within(Duration limit) {
  return " within " + absl::FormatDuration(absl::FromChrono(limit));
}

}  // namespace apilb
