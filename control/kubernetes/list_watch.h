#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "control/kubernetes/backoff.h"
#include "control/kubernetes/kube_line.h"
#include "control/kubernetes/mirror.h"

namespace apilb {

inline constexpr size_t kMaxKubeObjects = 200'000;  // Of one query.

// A collection to follow.
struct KubeQuery {
  std::string path;      // Of the collection.
  std::string selector;  // Such as "fieldSelector=...", escaped.
  std::string rights;    // What RBAC must allow, for the message on a 403.
  // Whether the first list may come from the apiserver's cache, which works while etcd is down.
  bool starts_from_cache = false;

  // Each watch asks the apiserver to end it after about this long. By default the next list comes
  // sooner.
  Duration watch_time = std::chrono::minutes(7);
  // An apiserver that sends bookmarks sends one a minute, so this much silence shows a dead watch.
  Duration silence = std::chrono::seconds(90);
};

// Lists a collection a page at a time, and then watches it from the list's version. A watch that
// ends or is cut resumes where it was, on any apiserver, and a 410 leads to a new list. When every
// apiserver has failed it backs off.
//
// No watch tells that etcd was restored from a backup: it waits for its version to come round
// again, and then goes on as if nothing had been undone. So a ListWatch also lists again every five
// minutes, and after every apiserver has failed.
//
// It belongs to the client's thread.
class ListWatch {
 public:
  ListWatch(const KubeAccess& access, KubeQuery query, std::shared_ptr<WatchSink> sink)
      : access_(access), query_(std::move(query)), sink_(std::move(sink)), line_(access) {}

  // Does all that is due, and returns when to call again at the latest.
  Time Advance(Time now);
  // Whether the sink has heard anything since the last call.
  bool TakeNews() { return std::exchange(news_, false); }

 private:
  static constexpr int kLargestPage = 250;  // In objects.

  enum class Step : uint8_t { kList, kWatch };

  // An apiserver that was not restarted after a restore of etcd replays the undone changes from its
  // cache to every watch.
  enum class Events : uint8_t {
    kTrusted,
    kDoubted,  // A list was older than the event before it. A list must confirm the next event.
    kUndone,   // That list was older than its event too, which is reported as a failure.
  };

  void Ask(Time now);
  std::string ListParameters() const;
  Time WatchDeadline() const;
  void Follow(Time now);
  void FollowWatch(Time now);
  absl::Status ReadEvents(const std::string& bytes, Time now);
  absl::Status ReadEvent(std::string_view line);
  absl::Status ReadPage(const Outcome& outcome, Time now);
  void JudgeEvents(const std::string& listed_version, Time now);
  absl::Status Put(const nlohmann::json& object);
  void Fail(const absl::Status& status, Time now);
  void EndRound(Time now);
  void ClearFailure();
  void Recover();

  const KubeAccess& access_;
  const KubeQuery query_;
  const std::shared_ptr<WatchSink> sink_;
  KubeLine line_;
  bool news_ = false;

  Step step_ = Step::kList;
  std::string version_;    // The last that was seen.
  std::string next_page_;  // The token of a list under way.
  int page_size_ = kLargestPage;
  bool just_listed_ = false;  // No watch has got anywhere since.
  Time list_at_ = kNever;     // When the watch gives way to the next list.
  Events events_ = Events::kTrusted;
  bool has_event_ = false;  // Whether `version_` is that of an event, and not of a list.

  Time asked_at_ = kLongAgo;
  Time ends_at_ = kLongAgo;  // When the watch under way should have ended.
  Time heard_at_ = kLongAgo;
  bool bookmarks_ = false;  // Silence is therefore a fault.
  std::string partial_;     // Of an event.

  Time paused_until_ = kLongAgo;   // Spaces out the lists while events are kUndone.
  Time throttled_since_ = kNever;  // The first 429 since a request last succeeded.

  Backoff backoff_;
  Time next_round_ = kNever;  // When those that have failed are forgiven.
  absl::Status failure_;      // The most telling of this round.
  absl::StatusCode reported_ = absl::StatusCode::kOk;
  bool failing_ = false;  // As far as the sink knows.
};

}  // namespace apilb
