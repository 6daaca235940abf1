#include "control/kubernetes/list_watch.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "control/base/result.h"

namespace apilb {
namespace {

// A watch that ends sooner than this has failed.
constexpr Duration kShortestWatch = std::chrono::seconds(10);
// The longest that a watch is followed before the collection is listed again.
constexpr Duration kListPeriod = std::chrono::minutes(5);
// 429s are ordinary on a busy cluster, so they count as a failure only after this long.
constexpr Duration kThrottlePatience = std::chrono::seconds(30);
// The longest time between lists while an apiserver serves what a restore of etcd undid.
constexpr Duration kPauseWhileUndone = std::chrono::seconds(30);

// After a page of fewer bytes than this, the next page may have twice as many objects.
constexpr size_t kSmallPage = 1 << 20;

constexpr char kSelectsName[] = "fieldSelector=metadata.name%3D";

absl::StatusOr<nlohmann::json> ParseKubeReply(std::string_view text) {
  auto json = ParseKubeJson(text);
  if (json.ok()) return json;
  return absl::UnavailableError(
      absl::StrCat("its reply cannot be read: ", json.status().message()));
}

// Versions are etcd's revisions. Those of another store may not be numbers, and have no order.
bool IsOlderVersion(const std::string& version, const std::string& other) {
  uint64_t number = 0;
  uint64_t other_number = 0;
  return absl::SimpleAtoi(version, &number) && absl::SimpleAtoi(other, &other_number) &&
         number < other_number;
}

// Whether the Status of a failed request says that etcd has not reached the version asked for.
bool SaysVersionIsTooLarge(const nlohmann::json& status) {
  return std::ranges::any_of(ListOf(FieldOf(status, "details"), "causes"), [](const auto& cause) {
    return TextOf(cause, "reason") == "ResourceVersionTooLarge";
  });
}

}  // namespace

Time ListWatch::Advance(Time now) {
  if (line_.busy()) step_ == Step::kWatch ? FollowWatch(now) : Follow(now);
  if (now >= next_round_) {
    next_round_ = kNever;
    line_.Forgive();
  }
  if (now < paused_until_) return paused_until_;
  line_.EndWaits(now);
  if (!line_.busy() && !line_.HasChoice()) {
    // The round stays open, so that an apiserver that is new gets asked at once.
    EndRound(now);
    return std::min(next_round_, line_.retry_at());
  }
  if (!line_.busy() || line_.ShouldMove()) Ask(now);
  return std::min(line_.deadline(), step_ == Step::kWatch ? WatchDeadline() : kNever);
}

void ListWatch::Ask(Time now) {
  if (step_ == Step::kWatch && now >= list_at_) step_ = Step::kList;
  HttpCall call{.path = absl::StrCat(query_.path, "?", query_.selector),
                .max_reply = kMaxKubeBytes};
  if (step_ == Step::kList) {
    call.path += ListParameters();
  } else if (step_ == Step::kCheck) {
    call.path = CheckPath();
  } else {
    const auto length =
        std::chrono::ceil<std::chrono::seconds>(Jittered(query_.watch_time, 0.8, 1.2));
    absl::StrAppend(&call.path,
                    "&watch=true&allowWatchBookmarks=true&timeoutSeconds=", length.count(),
                    "&resourceVersion=", EscapeForUrl(version_));
    call.streams = true;
    ends_at_ = now + length + access_.options.timeout;
    partial_.clear();
  }
  asked_at_ = heard_at_ = now;
  line_.Send(call, now);
}

std::string ListWatch::ListParameters() const {
  if (query_.starts_from_cache && version_.empty()) return "&resourceVersion=0";
  return absl::StrCat("&limit=", page_size_,
                      next_page_.empty() ? "" : "&continue=", EscapeForUrl(next_page_));
}

// An apiserver does not use its cache to list one name in one namespace at an exact version.
// Unlike a GET, such a list needs no right that the query itself does not need.
std::string ListWatch::CheckPath() const {
  std::string path = query_.path;
  if (!absl::StrContains(path, "/namespaces/")) {
    path.insert(path.rfind('/'), "/namespaces/" + EscapeForUrl(sample_.space));
  }
  absl::StrAppend(&path, "?", query_.selector);
  if (!query_.selector.starts_with(kSelectsName)) {
    absl::StrAppend(&path, "&", kSelectsName, EscapeForUrl(sample_.name));
  }
  return absl::StrCat(path, "&resourceVersionMatch=Exact&resourceVersion=", EscapeForUrl(version_));
}

Time ListWatch::WatchDeadline() const {
  return std::min({list_at_, ends_at_, bookmarks_ ? heard_at_ + query_.silence : kNever});
}

void ListWatch::Follow(Time now) {
  const std::optional<Outcome> outcome = line_.TakeOutcome(now);
  if (!outcome) return;
  const absl::Status status =
      step_ == Step::kCheck ? ReadCheck(*outcome, now) : ReadPage(*outcome, now);
  if (status.ok()) return;
  // A token for the next page works on any apiserver, but it may be what this one has refused.
  if (outcome->kind == Outcome::Kind::kAnswered && !line_.throttled()) next_page_.clear();
  Fail(status, now);
}

absl::Status ListWatch::ReadPage(const Outcome& outcome, Time now) {
  if (!outcome.cut_short) APILB_RETURN_IF_ERROR(KubeStatus(outcome));
  const absl::StatusOr<nlohmann::json> read =
      outcome.cut_short ? KubeStatus(outcome) : ParseKubeReply(outcome.body);
  // Anyone's large objects can take a page past the limits, but no single one can.
  if (!read.ok() && page_size_ > 1) {
    page_size_ /= 2;
    return absl::OkStatus();
  }
  APILB_RETURN_IF_ERROR(read.status());
  if (outcome.body.size() < kSmallPage) page_size_ = std::min(2 * page_size_, kLargestPage);
  const nlohmann::json& page = *read;
  const std::string& version = MetadataOf(page, "resourceVersion");
  if (!TextOf(page, "kind").ends_with("List") || version.empty()) {
    return absl::UnavailableError("its reply is no list");
  }
  throttled_since_ = kNever;
  const bool is_first = std::exchange(next_page_, MetadataOf(page, "continue")).empty();
  if (is_first) {
    sink_->BeginList();
    sample_.version.clear();
  }
  for (const nlohmann::json& object : ListOf(page, "items")) {
    APILB_RETURN_IF_ERROR(Put(object));
    NoteSample(object);
  }
  if (!next_page_.empty()) return absl::OkStatus();
  sink_->EndList();
  JudgeEvents(version, now);
  version_ = version;
  step_ = now >= list_at_ ? Step::kCheck : Step::kWatch;
  if (list_at_ == kNever) list_at_ = now + Jittered(kListPeriod, 0.9, 1);
  just_listed_ = news_ = true;
  return absl::OkStatus();
}

void ListWatch::NoteSample(const nlohmann::json& object) {
  Sample listed{MetadataOf(object, "namespace"), MetadataOf(object, "name"),
                MetadataOf(object, "resourceVersion")};
  // Once etcd has caught up with a wrong cache, newer objects are right in both. So the sample
  // stays the same object until a check passes.
  if (cache_is_wrong_
          ? listed.space == sample_.space && listed.name == sample_.name
          : sample_.version.empty() || IsOlderVersion(sample_.version, listed.version)) {
    sample_ = std::move(listed);
  }
}

absl::Status ListWatch::ReadCheck(const Outcome& outcome, Time now) {
  absl::Status status = KubeStatus(outcome);
  const absl::StatusOr<nlohmann::json> reply = ParseKubeReply(outcome.body);
  const bool was_wrong = cache_is_wrong_;
  if (reply.ok() && SaysVersionIsTooLarge(*reply)) {
    cache_is_wrong_ = true;
  } else if (status.ok()) {
    APILB_RETURN_IF_ERROR(reply.status());
    const nlohmann::json& items = ListOf(*reply, "items");
    cache_is_wrong_ =
        sample_.version != (items.empty() ? "" : MetadataOf(items.front(), "resourceVersion"));
  } else if (absl::IsUnavailable(status)) {
    return status;
  }
  // Any other refusal, such as a 410 for a version that was compacted meanwhile, shows nothing.
  if (cache_is_wrong_) ReportRestore(!was_wrong);
  step_ = Step::kWatch;
  list_at_ = now + Jittered(cache_is_wrong_ ? kPauseWhileUndone : kListPeriod, 0.9, 1);
  return absl::OkStatus();
}

// A list is at least as new as etcd, so it is older than an event only if etcd has lost that event.
void ListWatch::JudgeEvents(const std::string& listed_version, Time now) {
  const bool follows_event = std::exchange(has_event_, false);
  if (!IsOlderVersion(listed_version, version_)) {
    events_ = follows_event || events_ == Events::kTrusted ? Events::kTrusted : Events::kDoubted;
  } else if (events_ == Events::kTrusted || !follows_event) {
    events_ = Events::kDoubted;
  } else {
    ReportRestore(std::exchange(events_, Events::kUndone) != Events::kUndone);
    paused_until_ = now + Jittered(kPauseWhileUndone, 0.5, 1);
  }
}

void ListWatch::ReportRestore(bool is_news) {
  sink_->SetFailure(
      absl::FailedPreconditionError("etcd has gone back to an older revision, and an apiserver "
                                    "still serves what was undone; restart every apiserver"),
      is_news);
  failing_ = news_ = true;
}

absl::Status ListWatch::Put(const nlohmann::json& object) {
  sink_->Put(object);
  if (sink_->size() <= kMaxKubeObjects) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("it has over ", kMaxKubeObjects, " of them"));
}

void ListWatch::FollowWatch(Time now) {
  HttpChannel& channel = line_.channel();
  const bool began = channel.status() == 200;
  absl::Status status = began ? ReadEvents(channel.TakeBody(), now) : absl::OkStatus();
  const std::optional<Outcome> outcome = line_.TakeOutcome(now);
  if (outcome && began && status.ok()) status = ReadEvents(outcome->body, now);
  if (outcome && !began) status = KubeStatus(*outcome);
  if (began) throttled_since_ = kNever;
  if (began && status.ok()) ClearFailure();
  const bool list_is_due = step_ == Step::kList || now >= list_at_;
  if (status.ok() && !outcome && !list_is_due && now < WatchDeadline()) return;

  // Without a connection the next watch goes to any apiserver, which evens them out over time.
  line_.Close();
  if (began && now - asked_at_ >= std::min(kShortestWatch, query_.watch_time / 2)) {
    just_listed_ = false;
    Recover();
  } else if (status.ok() && !list_is_due) {
    status = absl::UnavailableError("it ended the watch at once");
  }
  if (absl::IsOutOfRange(status) || absl::IsDataLoss(status)) step_ = Step::kList;
  if (absl::IsOutOfRange(status) && !just_listed_) return;
  if (!status.ok()) return Fail(status, now);
  if (outcome || list_is_due) return;
  // The watch fell silent. The apiserver may only have stopped sending bookmarks, so another is
  // asked and no failure is reported.
  bookmarks_ = false;
  line_.Blame();
}

absl::Status ListWatch::ReadEvents(const std::string& bytes, Time now) {
  if (!bytes.empty()) heard_at_ = now;
  size_t from = 0;
  for (size_t end = bytes.find('\n'); end != std::string::npos; end = bytes.find('\n', from)) {
    const std::string line = std::exchange(partial_, {}).append(bytes, from, end - from);
    APILB_RETURN_IF_ERROR(ReadEvent(line));
    from = end + 1;
  }
  partial_.append(bytes, from);
  if (partial_.size() <= kMaxKubeBytes) return absl::OkStatus();
  return absl::DataLossError("an event is over the limit of 16 MiB");
}

// Returns kDataLoss for an event that a resumed watch would meet again, so that a list must follow.
absl::Status ListWatch::ReadEvent(std::string_view line) {
  const auto event = ParseKubeReply(line);
  if (!event.ok()) return absl::DataLossError(event.status().message());
  const std::string& type = TextOf(*event, "type");
  const nlohmann::json& object = FieldOf(*event, "object");
  if (type == "ERROR") {
    const absl::Status error = KubeStatus(FieldOf(object, "code") == 410 ? 410 : 500,
                                          DumpKubeJson({{"message", TextOf(object, "message")}}));
    return absl::IsOutOfRange(error) ? error : absl::DataLossError(error.message());
  }
  const std::string& version = MetadataOf(object, "resourceVersion");
  if (version.empty()) return absl::DataLossError("an event has no version");
  version_ = version;
  has_event_ = true;
  just_listed_ = false;
  if (events_ != Events::kTrusted) {
    step_ = Step::kList;
    return absl::OkStatus();
  }
  bookmarks_ |= type == "BOOKMARK";
  if (type == "DELETED") sink_->Delete(object);
  news_ |= type != "BOOKMARK";
  return type == "ADDED" || type == "MODIFIED" ? Put(object) : absl::OkStatus();
}

void ListWatch::Fail(const absl::Status& status, Time now) {
  if (line_.throttled()) {
    throttled_since_ = std::min(throttled_since_, now);
    if (line_.retry_at() < throttled_since_ + kThrottlePatience) return line_.Close();
  }
  const bool forbidden = absl::IsPermissionDenied(status);
  // A refusal says what to fix, which a dead apiserver does not.
  if (failure_.ok() || absl::IsUnavailable(failure_)) {
    failure_ = {status.code(), absl::StrCat(line_.server().ToString(), ": ", status.message(),
                                            forbidden ? "; RBAC must allow " + query_.rights : "")};
  }
  line_.Blame();
}

void ListWatch::EndRound(Time now) {
  line_.Close();
  if (next_round_ == kNever && !access_.servers.empty()) next_round_ = now + backoff_.Next();
  const absl::Status failure = std::exchange(failure_, absl::OkStatus());
  if (failure.ok()) return;
  // Every apiserver fails while etcd is restored, so a watch must not simply resume afterwards.
  if (!line_.throttled()) step_ = Step::kList;
  sink_->SetFailure(failure, std::exchange(reported_, failure.code()) != failure.code());
  failing_ = news_ = true;
}

void ListWatch::ClearFailure() {
  if (events_ == Events::kUndone || cache_is_wrong_ || !std::exchange(failing_, false)) return;
  sink_->SetFailure(absl::OkStatus(), false);
  news_ = true;
}

void ListWatch::Recover() {
  ClearFailure();
  line_.Forgive();
  backoff_ = {};
  failure_ = absl::OkStatus();
  reported_ = absl::StatusCode::kOk;
}

}  // namespace apilb
