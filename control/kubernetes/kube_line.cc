#include "control/kubernetes/kube_line.h"

#include <algorithm>
#include <random>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "control/base/text.h"
#include "control/kubernetes/backoff.h"
#include "control/kubernetes/objects.h"

namespace apilb {
namespace {

constexpr size_t kMaxKubeMessage = 400;
// A reply must begin within one timeout, and end within this many, since a page can be large.
constexpr int kTimeoutsForBody = 6;

absl::StatusCode CodeOfHttpStatus(int status) {
  switch (status) {
    case 401:
      return absl::StatusCode::kUnauthenticated;
    case 403:
      return absl::StatusCode::kPermissionDenied;
    case 404:
      return absl::StatusCode::kNotFound;
    case 409:
      return absl::StatusCode::kAborted;
    case 410:
      return absl::StatusCode::kOutOfRange;
    default:
      return status / 100 == 4 && status != 429 ? absl::StatusCode::kInvalidArgument
                                                : absl::StatusCode::kUnavailable;
  }
}

// The jitter keeps instances that were refused together from coming back together.
Duration WaitAfter(const Outcome& outcome) {
  const std::chrono::seconds asked(
      std::clamp<int64_t>(outcome.retry_after, 1, kLongestRetryAfter.count()));
  return std::min<Duration>(Jittered(asked, 1, 1.25), kLongestRetryAfter);
}

}  // namespace

absl::Status KubeStatus(int status, std::string_view body) {
  if (status / 100 == 2) return absl::OkStatus();
  const auto reply = ParseKubeJson(body);
  std::string message = reply.ok() ? TextOf(*reply, "message").substr(0, kMaxKubeMessage) : "";
  if (status == 401) message = "it needs valid credentials";
  return {CodeOfHttpStatus(status),
          absl::StrCat("answered ", status, message.empty() ? "" : ": ", Printable(message))};
}

absl::Status KubeStatus(const Outcome& outcome) {
  if (outcome.kind != Outcome::Kind::kAnswered) return absl::UnavailableError(outcome.cause);
  if (outcome.cut_short) return absl::UnavailableError("its reply is over the limit of 16 MiB");
  return KubeStatus(outcome.status, outcome.body);
}

const KubeServer* KubeLine::Best() const {
  // The choice among equally good apiservers is random, or every node would ask the same one.
  thread_local std::minstd_rand random{std::random_device()()};
  const KubeServer* best = nullptr;
  std::tuple<int, bool, std::minstd_rand::result_type> lowest;
  for (const KubeServer& server : access_.servers) {
    const std::tuple standing(server.rank, !channel_ || server.address != server_, random());
    if (failed_.contains(server.address) || waits_.contains(server.address)) continue;
    if (best != nullptr && standing >= lowest) continue;
    best = &server;
    lowest = standing;
  }
  return best;
}

void KubeLine::Send(const HttpCall& call, Time now) {
  const Address best = Best()->address;
  if (!channel_ || busy() || best != server_ || credentials_ != access_.credentials) {
    server_ = best;
    credentials_ = access_.credentials;
    channel_ = access_.open(server_, access_.options.mode, credentials_);
  }
  streams_ = call.streams;
  throttled_ = false;
  sent_at_ = now;
  channel_->Send(call);
}

bool KubeLine::ShouldMove() const {
  const KubeServer* best = Best();
  if (best == nullptr || best->address == server_) return false;
  const auto current = std::ranges::find(access_.servers, server_, &KubeServer::address);
  return channel_->status() == 0 || current == access_.servers.end() ||
         (!current->sound && best->rank < current->rank);
}

Time KubeLine::deadline() const {
  const CheckOptions& options = access_.options;
  if (!channel_->connected()) return sent_at_ + options.connect_timeout;
  if (channel_->status() == 0) return sent_at_ + options.timeout;
  return streams_ ? kNever : sent_at_ + kTimeoutsForBody * options.timeout;
}

std::optional<Outcome> KubeLine::TakeOutcome(Time now) {
  std::optional<Outcome> outcome = channel_->TakeOutcome();
  if (outcome && outcome->date > 0 && !streams_) access_.on_date(outcome->date);
  throttled_ = outcome && outcome->status == 429;
  if (throttled_ || (outcome && outcome->status >= 500 && outcome->retry_after > 0)) {
    waits_[server_] = now + WaitAfter(*outcome);
  }
  if (outcome || now < deadline()) return outcome;
  return Outcome{.kind = Outcome::Kind::kBroken, .cause = "no answer in time"};
}

Time KubeLine::retry_at() const {
  Time first = kNever;
  for (const auto& [address, end] : waits_) {
    if (!failed_.contains(address)) first = std::min(first, end);
  }
  return first;
}

void KubeLine::EndWaits(Time now) {
  // A better apiserver that came back now would make ShouldMove abandon the call under way.
  if (busy()) return;
  std::erase_if(waits_, [now](const auto& wait) { return wait.second <= now; });
}

void KubeLine::Blame() {
  failed_.insert(server_);
  Close();
}

}  // namespace apilb
