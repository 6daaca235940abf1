// A ListWatch in simulated time, against an apiserver that the test plays by hand.
#include "control/kubernetes/list_watch.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace apilb {
namespace {

// The one request that is under way, and what has come of its reply.
struct PlayedRequest {
  std::string path;  // Empty if there is none.
  int status = 0;
  std::string body;
  std::optional<Outcome> outcome;
};

class PlayedChannel final : public HttpChannel {
 public:
  explicit PlayedChannel(std::weak_ptr<PlayedRequest>& latest) { latest = request_; }

  void Send(const HttpCall& call) override { *request_ = {.path = call.path}; }
  int status() const override { return request_->status; }
  std::string TakeBody() override { return std::exchange(request_->body, {}); }
  void WatchForClose() override {}
  bool TakeClosed() override { return false; }
  Descriptor Detach() override { return {}; }
  bool busy() const override { return !request_->path.empty(); }
  std::optional<Outcome> TakeOutcome() override {
    return request_->outcome ? std::exchange(*request_, {}).outcome : std::nullopt;
  }
  bool accepted() const override { return true; }
  bool connected() const override { return true; }

  // Only probes use the rest.
  void Get(const std::string&, size_t) override {}
  void Handshake() override {}
  void Knock() override {}
  void TryTls() override {}
  void SendLargeRequest() override {}
  bool TakeNewConnection() override { return false; }
  SeenCertificate TakeCertificate() override { return {}; }
  bool TakeProgress() override { return false; }

 private:
  const std::shared_ptr<PlayedRequest> request_ = std::make_shared<PlayedRequest>();
};

struct ListWatchTest : testing::Test {
  using Seconds = std::chrono::seconds;

  ListWatchTest() { Advance(); }

  void Advance() { due = watch.Advance(now); }
  std::string path() const { return request.expired() ? "" : request.lock()->path; }
  bool watches() const { return path().find("watch=true") != std::string::npos; }

  void Reply(Outcome outcome) {
    ASSERT_NE(path(), "");
    request.lock()->status = outcome.status;
    request.lock()->outcome = std::move(outcome);
    Advance();
  }
  static nlohmann::json Thing(const std::string& name, int version) {
    return {{"metadata", {{"name", name}, {"resourceVersion", std::to_string(version)}}}};
  }
  bool checks() const { return path().find("Match=Exact") != std::string::npos; }
  // Answers a list, and then its check, if one follows, as an etcd that agrees.
  void List(int version, const std::string& name, const std::string& more = "") {
    ListOnce(version, name, more);
    if (checks()) ListOnce(version, name);
  }
  void ListObjects(int version, const std::vector<nlohmann::json>& items) {
    const nlohmann::json list = {{"kind", "ThingList"},
                                 {"metadata", {{"resourceVersion", std::to_string(version)}}},
                                 {"items", items}};
    Reply({.status = 200, .body = list.dump()});
  }
  static nlohmann::json InSpace(nlohmann::json thing) {
    thing["metadata"]["namespace"] = "space";
    return thing;
  }
  void ListOnce(int version, const std::string& name, const std::string& more = "") {
    ASSERT_FALSE(watches());
    const nlohmann::json list = {
        {"kind", "ThingList"},
        {"metadata", {{"resourceVersion", std::to_string(version)}, {"continue", more}}},
        {"items", nlohmann::json::array({Thing(name, version)})}};
    Reply({.status = 200, .body = list.dump()});
  }
  void Tell(const char* type, const std::string& name, int version) {
    ASSERT_TRUE(watches());
    request.lock()->status = 200;
    request.lock()->body =
        nlohmann::json({{"type", type}, {"object", Thing(name, version)}}).dump() + "\n";
    Advance();
  }

  // Lets time pass until the next request, and returns how long that took.
  Duration AwaitRequest() {
    const Time start = now;
    for (; path().empty() && due != kNever; Advance()) now = due;
    return now - start;
  }
  // Keeps the watch alive with bookmarks until it gives way to a list, for an hour at most.
  Duration AwaitList(int version) {
    const Time start = now;
    while (watches() && now < start + std::chrono::hours(1)) {
      now = std::min(due, now + Seconds(5));
      Tell("BOOKMARK", "", version);
    }
    return now - start;
  }
  std::string Names() {
    for (const auto& [key, item] : mirror->TakeChanges().value_or(Mirror<bool>::Changes())) {
      item ? void(names.insert(key)) : void(names.erase(key));
    }
    std::string text;
    for (const std::string& name : names) text += name;
    return text;
  }

  Time now = Time() + std::chrono::hours(1);
  Time due;
  std::weak_ptr<PlayedRequest> request;
  std::set<std::string> names;
  const KubeAccess access{
      .open = [this](auto&&...) { return std::make_unique<PlayedChannel>(request); },
      .servers = {{*Address::FromIp("192.0.2.1", 6443)}}};
  const std::shared_ptr<Mirror<bool>> mirror =
      std::make_shared<Mirror<bool>>([](const nlohmann::json&) { return true; });
  ListWatch watch{access, {.path = "/things"}, mirror};
};

TEST_F(ListWatchTest, IsRightWithinFiveMinutesOfARestoreThatNoWatchShows) {
  // The period runs from one routine list to the next, whatever lists come between.
  Time routine_list_at = now;
  // Etcd may be behind the watch when the list comes, or have overtaken it.
  for (const int restored_version : {50, 500}) {
    List(100, "undone");
    EXPECT_LE(AwaitList(110), Seconds(300));
    EXPECT_GE(now - std::exchange(routine_list_at, now), Seconds(270));
    List(restored_version, "restored");
    EXPECT_EQ(Names(), "/restored");
    EXPECT_EQ(mirror->failure(), "");
    AwaitList(restored_version);
  }
}

TEST_F(ListWatchTest, ListsAsSoonAsTheApiserversAreBackAndThenFollowsTheNewHistory) {
  List(100, "undone");
  Reply({.kind = Outcome::Kind::kRefused, .cause = "refused"});
  EXPECT_LE(AwaitRequest(), Seconds(1));
  List(50, "restored");
  EXPECT_EQ(Names(), "/restored");
  Tell("ADDED", "confirmed", 51);
  List(51, "confirmed");
  Tell("ADDED", "trusted", 52);
  EXPECT_EQ(Names(), "/confirmed/trusted");
  EXPECT_EQ(mirror->failure(), "");
}

TEST_F(ListWatchTest, StaysRightAndWarnsWhileAnApiserverReplaysWhatWasUndone) {
  List(100, "undone");
  AwaitList(100);
  List(50, "restored");
  for (int round = 0; round < 3; ++round) {
    Tell("ADDED", "undone", 100);
    EXPECT_EQ(Names(), "/restored");
    List(50, "restored");
    EXPECT_THAT(mirror->failure(), testing::HasSubstr("restart every apiserver"));
    EXPECT_EQ(mirror->TakeNewFailure().empty(), round > 0);
    EXPECT_GE(AwaitRequest(), Seconds(15));
  }
  Tell("BOOKMARK", "", 60);
  List(60, "restored");
  Tell("BOOKMARK", "", 61);
  EXPECT_EQ(mirror->failure(), "");
}

TEST_F(ListWatchTest, WarnsOfARestoreThatTheCacheHidesFromListsUntilTheCacheIsRight) {
  const nlohmann::json old = InSpace(Thing("old", 10));
  const nlohmann::json undone = InSpace(Thing("changed", 90));
  const nlohmann::json restored = InSpace(Thing("changed", 40));
  const nlohmann::json later = InSpace(Thing("later", 120));
  ListObjects(100, {undone, old});
  EXPECT_LE(AwaitList(100), Seconds(300));
  ListObjects(100, {undone, old});
  EXPECT_EQ(path(),
            "/namespaces/space/things?&fieldSelector=metadata.name%3Dchanged"
            "&resourceVersionMatch=Exact&resourceVersion=100");
  Reply(
      {.status = 504, .body = R"({"details":{"causes":[{"reason":"ResourceVersionTooLarge"}]}})"});
  EXPECT_THAT(mirror->TakeNewFailure(), testing::HasSubstr("restart every apiserver"));

  // Etcd overtakes the cache, which takes the new changes and keeps the undone one.
  EXPECT_LE(AwaitList(100), Seconds(30));
  ListObjects(130, {undone, later, old});
  EXPECT_THAT(path(), testing::HasSubstr("name%3Dchanged"));
  ListObjects(130, {restored});
  AwaitList(130);
  EXPECT_THAT(mirror->failure(), testing::HasSubstr("restart every apiserver"));
  EXPECT_EQ(mirror->TakeNewFailure(), "");

  ListObjects(140, {restored, later, old});
  ListObjects(140, {restored});
  EXPECT_GE(AwaitList(140), Seconds(270));
  EXPECT_EQ(mirror->failure(), "");
}

TEST_F(ListWatchTest, WarnsIfEtcdLacksWhatTheCacheLists) {
  List(100, "undone");
  AwaitList(100);
  ListOnce(500, "undone");
  ListObjects(500, {});
  EXPECT_THAT(mirror->failure(), testing::HasSubstr("restart every apiserver"));
}

TEST_F(ListWatchTest, RepeatsAThrottledCheckAndDoesNotWarnOfACompactedVersion) {
  List(100, "a");
  AwaitList(100);
  ListOnce(110, "a");
  Reply({.status = 429});
  AwaitRequest();
  ASSERT_TRUE(checks());
  Reply({.status = 410});
  EXPECT_GE(AwaitList(110), Seconds(270));
  EXPECT_EQ(mirror->failure(), "");
}

TEST_F(ListWatchTest, GoesOnFromItsPageAfterRetryAfter) {
  for (const std::string page : {"a", "b", "c"}) {
    List(7, page, "after-" + page);
    Reply({.status = 429, .retry_after = 16});
    const Duration waited = AwaitRequest();
    EXPECT_GE(waited, Seconds(16));
    EXPECT_LE(waited, Seconds(20));
    EXPECT_THAT(path(), testing::EndsWith("&continue=after-" + page));
    EXPECT_EQ(mirror->failure(), "");
  }
  List(7, "d");
  EXPECT_EQ(Names(), "/a/b/c/d");
}

TEST_F(ListWatchTest, ResumesAWatchAfterRetryAfterWithinBounds) {
  List(7, "a");
  Reply({.status = 429});
  EXPECT_GE(AwaitRequest(), Seconds(1));
  EXPECT_EQ(mirror->failure(), "");
  Reply({.status = 429, .retry_after = INT64_MAX});
  EXPECT_THAT(mirror->failure(), testing::HasSubstr("answered 429"));
  EXPECT_EQ(AwaitRequest(), kLongestRetryAfter);
  EXPECT_THAT(path(), testing::EndsWith("&resourceVersion=7"));
  Tell("ADDED", "b", 8);
  EXPECT_EQ(mirror->failure(), "");
}

TEST_F(ListWatchTest, WaitsForTheRetryAfterOfAnyServerError) {
  Reply({.status = 503, .retry_after = 10});
  EXPECT_GE(AwaitRequest(), Seconds(10));
  EXPECT_NE(path(), "");
}

TEST_F(ListWatchTest, ReportsThrottlingThatLastsAndKeepsItsPage) {
  List(7, "a", "next");
  for (const Time end = now + Seconds(30); now < end; AwaitRequest()) {
    Reply({.status = 429, .retry_after = 1});
  }
  Reply({.status = 429, .retry_after = 1});
  EXPECT_THAT(mirror->failure(), testing::HasSubstr("answered 429"));
  AwaitRequest();
  EXPECT_THAT(path(), testing::EndsWith("&continue=next"));
}

}  // namespace
}  // namespace apilb
