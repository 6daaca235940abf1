#include "control/kubernetes/list_watch.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "control/base/result.h"

namespace apilb {
namespace {

// A watch that ends sooner has failed.
constexpr Duration kShortestWatch = std::chrono::seconds(10);
// The longest that a watch is followed before the collection is listed again.
constexpr Duration kListPeriod = std::chrono::minutes(5);
// 429s are ordinary on a busy cluster, so they count as a failure only after this long.
constexpr Duration kThrottlePatience = std::chrono::seconds(30);
constexpr Duration kPauseWhileUndone = std::chrono::seconds(30);

constexpr size_t kSmallPage = 1 << 20;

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
  if (now >= list_at_) step_ = Step::kList;
  HttpCall call{.path = absl::StrCat(query_.path, "?", query_.selector),
                .max_reply = kMaxKubeBytes};
  if (step_ == Step::kList) {
    call.path += ListParameters();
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

Time ListWatch::WatchDeadline() const {
  return std::min({list_at_, ends_at_, bookmarks_ ? heard_at_ + query_.silence : kNever});
}

void ListWatch::Follow(Time now) {
  const std::optional<Outcome> outcome = line_.TakeOutcome(now);
  if (!outcome) return;
  const absl::Status status = ReadPage(*outcome, now);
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
  if (is_first) sink_->BeginList();
  for (const nlohmann::json& object : ListOf(page, "items")) APILB_RETURN_IF_ERROR(Put(object));
  if (!next_page_.empty()) return absl::OkStatus();
  sink_->EndList();
  JudgeEvents(version, now);
  version_ = version;
  step_ = Step::kWatch;
  list_at_ = now + Jittered(kListPeriod, 0.9, 1);
  just_listed_ = news_ = true;
  return absl::OkStatus();
}

// A list is read from etcd, so it is older than an event only if etcd has lost that event.
void ListWatch::JudgeEvents(const std::string& listed_version, Time now) {
  const bool follows_event = std::exchange(has_event_, false);
  if (!IsOlderVersion(listed_version, version_)) {
    events_ = follows_event || events_ == Events::kTrusted ? Events::kTrusted : Events::kDoubted;
  } else if (events_ == Events::kTrusted || !follows_event) {
    events_ = Events::kDoubted;
  } else {
    sink_->SetFailure(
        absl::FailedPreconditionError("etcd has gone back to an older revision, and an apiserver "
                                      "still serves what was undone; restart every apiserver"),
        std::exchange(events_, Events::kUndone) != Events::kUndone);
    failing_ = true;
    paused_until_ = now + Jittered(kPauseWhileUndone, 0.5, 1);
  }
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
  // It may only have stopped sending bookmarks, so this is no failure to report.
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

// kDataLoss is for what a watch cannot get past.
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
  if (events_ == Events::kUndone || !std::exchange(failing_, false)) return;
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
