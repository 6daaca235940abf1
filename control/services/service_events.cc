#include "control/services/service_events.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace apilb {
namespace {

// An apiserver keeps an Event for an hour by default.
constexpr Duration kEventRefresh = std::chrono::minutes(30);
constexpr Duration kBetweenEvents = std::chrono::milliseconds(50);
constexpr Duration kBetweenEventsOfOne = std::chrono::seconds(2);
// How much longer all Events pause after a refused write. Otherwise each of a thousand Services
// would retry twice a minute.
constexpr int kRefusalSlowdown = 20;

HttpCall EventCall(const std::string& pool, const std::string& uid, const std::string& problem,
                   WallTime now) {
  const size_t dot = pool.find('.');
  const std::string space = pool.substr(0, dot), service = pool.substr(dot + 1);
  const std::string name = absl::StrCat(service, ".apilb-", ShortHash(uid + problem));
  const nlohmann::json about = {{"apiVersion", "v1"},
                                {"kind", "Service"},
                                {"namespace", space},
                                {"name", service},
                                {"uid", uid}};
  return ApplyCall(absl::StrCat("/api/v1/namespaces/", space, "/events/", name),
                   {{"apiVersion", "v1"},
                    {"kind", "Event"},
                    {"metadata", {{"name", name}}},
                    {"involvedObject", about},
                    {"source", {{"component", "apilb"}}},
                    {"type", problem.empty() ? "Normal" : "Warning"},
                    {"reason", problem.empty() ? "Served" : "NotFullyServed"},
                    {"message", problem.empty() ? "its problems are over" : problem},
                    {"firstTimestamp", FormatKubeTime(now)},
                    {"lastTimestamp", FormatKubeTime(now)},
                    {"count", 1}});
}

}  // namespace

void ServiceEvents::Set(const std::string& pool, const std::string& uid, std::string problem,
                        Time now) {
  if (notices_.contains(pool) && notices_.at(pool).uid != uid) Forget(pool);
  if (problem.empty() && !notices_.contains(pool)) return;
  Notice& notice = notices_[pool];
  if (notice.problem == problem) return;
  if (problem.empty() && notice.sent_at == kLongAgo) return Forget(pool);
  notice.uid = uid;
  notice.problem = std::move(problem);
  // A queued notice keeps its place. Otherwise one that changes often would never be written.
  Schedule(pool, std::min(notice.due, std::max(now, notice.sent_at + kBetweenEventsOfOne)));
}

void ServiceEvents::Forget(const std::string& pool) {
  if (const auto gone = notices_.extract(pool)) queue_.erase({gone.mapped().due, pool});
}

void ServiceEvents::Schedule(const std::string& pool, Time due) {
  queue_.erase({std::exchange(notices_.at(pool).due, due), pool});
  queue_.emplace(due, pool);
}

Time ServiceEvents::Advance(Time now) {
  if (IsReady(write_)) OnWritten(write_.get().status(), now);
  if (write_.valid() || queue_.empty()) return kNever;
  if (const Time due = std::max(queue_.begin()->first, paused_until_); now < due) return due;
  writing_ = queue_.begin()->second;
  Notice& notice = notices_.at(writing_);
  notice.sent_at = now;
  Schedule(writing_, kNever);
  write_ = client_.Send(EventCall(writing_, notice.uid, notice.problem, client_.Now()));
  return kNever;
}

void ServiceEvents::OnWritten(const absl::Status& status, Time now) {
  paused_until_ = now + (absl::IsUnavailable(status) ? std::chrono::seconds(1) : kBetweenEvents);
  const auto found = notices_.find(writing_);
  if (found == notices_.end()) return;
  Notice& notice = found->second;
  notice.failure = std::string(status.message());
  if (status.ok()) notice.backoff = {};
  if (notice.due != kNever) return;  // The problem changed during the write.
  if (notice.problem.empty() && !absl::IsUnavailable(status)) return Forget(writing_);
  Schedule(writing_,
           now + (status.ok()                   ? Jittered(kEventRefresh, 0.9, 1)
                  : absl::IsUnavailable(status) ? notice.backoff.Next()
                                                : kRefusalSlowdown * notice.backoff.Next()));
}

std::string ServiceEvents::FailureOf(const std::string& pool) const {
  const auto found = notices_.find(pool);
  return found != notices_.end() ? found->second.failure : "";
}

}  // namespace apilb
