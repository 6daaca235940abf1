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
// minutes, and after every apiserver has failed. A recent apiserver answers even those lists from
// its cache, which keeps what the restore undid. So each five-minute list is followed by a check:
// one object is read from etcd at the list's version, and a failure is reported if etcd has not
// reached that version or disagrees about the object.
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

  enum class Step : uint8_t { kList, kCheck, kWatch };

  // The object that a check reads. It is the list's newest, which a restore is likeliest to have
  // undone. After an empty list any name will do, since etcd must still know the list's version.
  struct Sample {
    std::string space = "default";
    std::string name = "kubernetes";
    std::string version;  // Empty if the list did not have the object.
  };

  // An apiserver that was not restarted after a restore of etcd replays the undone changes from its
  // cache to every watch.
  enum class Events : uint8_t {
    kTrusted,
    kDoubted,  // A list was older than the event before it. A list must confirm the next event.
    kUndone,   // That list was older than its event too, which is reported as a failure.
  };

  void Ask(Time now);
  std::string ListParameters() const;
  std::string CheckPath() const;
  Time WatchDeadline() const;
  void Follow(Time now);
  void FollowWatch(Time now);
  absl::Status ReadEvents(const std::string& bytes, Time now);
  absl::Status ReadEvent(std::string_view line);
  absl::Status ReadPage(const Outcome& outcome, Time now);
  void NoteSample(const nlohmann::json& object);
  absl::Status ReadCheck(const Outcome& outcome, Time now);
  void JudgeEvents(const std::string& listed_version, Time now);
  void ReportRestore(bool is_news);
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
  std::string version_;    // The resourceVersion of the last list or event.
  std::string next_page_;  // The continue token of the list under way.
  int page_size_ = kLargestPage;
  bool just_listed_ = false;  // No watch has lasted or brought an event since the last list.
  Time list_at_ = kNever;     // When the watch gives way to the next list and its check.
  Events events_ = Events::kTrusted;
  bool has_event_ = false;  // Whether `version_` is that of an event, and not of a list.
  Sample sample_;
  bool cache_is_wrong_ = false;  // The last check found that etcd disagrees with the list.

  Time asked_at_ = kLongAgo;
  Time ends_at_ = kLongAgo;  // When the watch under way should have ended.
  Time heard_at_ = kLongAgo;
  bool bookmarks_ = false;  // Whether bookmarks have come, so that a silent watch is dead.
  std::string partial_;     // The start of an event whose line has not ended yet.

  Time paused_until_ = kLongAgo;   // Spaces out the lists while events are kUndone.
  Time throttled_since_ = kNever;  // The first 429 since a request last succeeded.

  Backoff backoff_;
  Time next_round_ = kNever;  // When the apiservers that have failed are tried again.
  absl::Status failure_;      // The most informative failure since all were last tried.
  absl::StatusCode reported_ = absl::StatusCode::kOk;
  bool failing_ = false;  // Whether the sink was last told of a failure.
};

}  // namespace apilb
