#include "control/kubernetes/kube_client.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "tests/healthcheck/probe/doorbell.h"
#include "tests/healthcheck/probe/scripted_backend.h"

namespace apilb {
namespace {

using std::chrono::hours;
using std::chrono::milliseconds;
using testing::HasSubstr;
using testing::Not;

struct KubeClientTest : testing::Test {
  void Start(std::vector<KubeServer> servers) {
    auto credentials = std::make_shared<const Credentials>();
    client = *KubeClient::Start(
        options, [credentials] { return credentials; }, doorbell.notify());
    client->SetServers(std::move(servers));
  }
  void Watch(std::vector<KubeServer> servers) {
    Start(std::move(servers));
    client->Watch(query, mirror);
  }
  void WatchBoth() { Watch({{first.address(), 1}, {second.address(), 2}}); }

  static nlohmann::json Thing(const std::string& name, int version) {
    return {{"metadata",
             {{"namespace", "n"}, {"name", name}, {"resourceVersion", std::to_string(version)}}}};
  }
  static std::string Event(const char* type, const nlohmann::json& object) {
    return nlohmann::json({{"type", type}, {"object", object}}).dump() + "\n";
  }
  // These return the request.
  static std::string Answer(const Descriptor& peer, int status, const std::string& body) {
    std::string request = ScriptedBackend::Read(peer);
    ScriptedBackend::Answer(peer, status, body);
    return request;
  }
  static std::string List(const Descriptor& peer, int version, nlohmann::json::array_t items,
                          const char* more = "") {
    const nlohmann::json list = {
        {"kind", "ThingList"},
        {"metadata", {{"resourceVersion", std::to_string(version)}, {"continue", more}}},
        {"items", std::move(items)}};
    return Answer(peer, 200, list.dump());
  }
  static std::string Stream(const Descriptor& peer, const std::string& events) {
    std::string request = ScriptedBackend::Read(peer);
    ScriptedBackend::Send(peer, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + events);
    return request;
  }

  // Waits until the things are these, each as "NAME@VERSION ".
  bool Sees(const std::string& wanted) {
    do {
      for (auto& [key, item] : mirror->TakeChanges().value_or(Mirror<std::string>::Changes())) {
        item ? void(things[key] = *item) : void(things.erase(key));
      }
      std::string text;
      for (const auto& [key, version] : things)
        absl::StrAppend(&text, key.substr(2), "@", version, " ");
      if (text == wanted) return true;
    } while (doorbell.Wait());
    return false;
  }
  std::string AwaitFailure() {
    while (mirror->failure().empty() && doorbell.Wait()) {
    }
    return mirror->failure();
  }

  ScriptedBackend first, second;
  CheckOptions options{.mode = CheckMode::kHttp, .connect_timeout = hours(1), .timeout = hours(1)};
  KubeQuery query{.path = "/things", .selector = "labelSelector=a", .rights = "it to list things"};
  Doorbell doorbell;
  std::shared_ptr<Mirror<std::string>> mirror = std::make_shared<Mirror<std::string>>(
      [](const nlohmann::json& object) { return MetadataOf(object, "resourceVersion"); });
  std::map<std::string, std::string> things;
  std::unique_ptr<KubeClient> client;
};

TEST_F(KubeClientTest, ListsAndThenWatchesFromTheListsVersion) {
  query.starts_from_cache = true;
  WatchBoth();
  const Descriptor peer = first.Accept();
  EXPECT_THAT(List(peer, 7, {Thing("a", 1), Thing("b", 2)}),
              HasSubstr("GET /things?labelSelector=a&resourceVersion=0 "));
  EXPECT_TRUE(Sees("a@1 b@2 "));
  const std::string events = Event("MODIFIED", Thing("a", 8)) + Event("DELETED", Thing("b", 9)) +
                             Event("ADDED", Thing("c", 10));
  EXPECT_THAT(Stream(peer, ""), testing::ContainsRegex("watch=true.*&resourceVersion=7 "));
  for (const char byte : events) ScriptedBackend::Send(peer, {byte});
  EXPECT_TRUE(Sees("a@8 c@10 "));
}

TEST_F(KubeClientTest, ResumesACutWatchOnAnotherServerFromTheLastWholeEvent) {
  WatchBoth();
  {
    const Descriptor peer = first.Accept();
    List(peer, 7, {});
    Stream(peer, Event("ADDED", Thing("a", 8)) + Event("BOOKMARK", Thing("", 20)) +
                     Event("ADDED", Thing("b", 21)).substr(0, 30));
  }
  const Descriptor peer = second.Accept();
  EXPECT_THAT(Stream(peer, Event("ADDED", Thing("b", 21))), HasSubstr("&resourceVersion=20 "));
  EXPECT_TRUE(Sees("a@8 b@21 "));
  EXPECT_EQ(mirror->failure(), "");
}

TEST_F(KubeClientTest, ListsAgainAfterA410InEitherForm) {
  WatchBoth();
  Descriptor peer = first.Accept();
  List(peer, 7, {Thing("a", 1)});
  Stream(peer, Event("ADDED", Thing("b", 8)) + Event("ERROR", {{"code", 410}}));
  peer = first.Accept();
  EXPECT_THAT(List(peer, 30, {Thing("b", 8)}), Not(HasSubstr("watch")));
  EXPECT_TRUE(Sees("b@8 "));
  // Right after a list it is that server's fault.
  Answer(peer, 410, "");
  peer = second.Accept();
  EXPECT_THAT(List(peer, 40, {Thing("c", 35)}), Not(HasSubstr("watch")));
  EXPECT_TRUE(Sees("c@35 "));
}

TEST_F(KubeClientTest, ShowsAPagedListOnlyWhenItIsWhole) {
  WatchBoth();
  Descriptor peer = first.Accept();
  EXPECT_THAT(List(peer, 7, {Thing("a", 1)}, "to+ken"), HasSubstr("&limit=250 "));
  EXPECT_THAT(Answer(peer, 410, ""), HasSubstr("&continue=to%2Bken "));
  peer = second.Accept();
  EXPECT_FALSE(mirror->TakeChanges());
  EXPECT_THAT(List(peer, 9, {Thing("b", 2)}, "next"), Not(HasSubstr("continue")));
  List(peer, 9, {Thing("c", 3)});
  EXPECT_TRUE(Sees("b@2 c@3 "));
}

TEST_F(KubeClientTest, AsksForLessWhileItsPagesAreOverEitherLimit) {
  Watch({{first.address()}});
  Answer(first.Accept(), 200, std::string(kMaxKubeBytes + 1, ' '));
  const Descriptor peer = first.Accept();
  EXPECT_THAT(List(peer, 7, nlohmann::json::array_t(1 << 20, 0)), HasSubstr("&limit=125 "));
  EXPECT_THAT(List(peer, 7, {Thing("a", 1)}, "next"), HasSubstr("&limit=62 "));
  EXPECT_THAT(List(peer, 7, {}), HasSubstr("&limit=124&continue=next "));
  EXPECT_TRUE(Sees("a@1 "));
}

TEST_F(KubeClientTest, TakesOnlyItsFirstListFromTheCache) {
  query.starts_from_cache = true;
  WatchBoth();
  Descriptor peer = first.Accept();
  EXPECT_THAT(List(peer, 7, {}), HasSubstr("resourceVersion=0 "));
  Stream(peer, Event("ADDED", Thing("a", 8)) + Event("ERROR", {{"code", 410}}));
  peer = first.Accept();
  EXPECT_THAT(ScriptedBackend::Read(peer), Not(HasSubstr("resourceVersion")));
}

TEST_F(KubeClientTest, LeavesAWatchWhoseBookmarksStop) {
  query.silence = milliseconds(50);
  WatchBoth();
  const Descriptor silent = first.Accept();
  List(silent, 7, {});
  Stream(silent, Event("BOOKMARK", Thing("", 9)));
  EXPECT_THAT(ScriptedBackend::Read(second.Accept()), HasSubstr("&resourceVersion=9 "));
}

TEST_F(KubeClientTest, LeavesASilentServerWhenABetterOneTurnsUp) {
  Watch({{first.address(), 2}});
  const Descriptor silent = first.Accept();
  client->SetServers({{first.address(), 2}, {second.address(), 1}});
  EXPECT_TRUE(second.HasCaller(kScriptPatience));
}

TEST_F(KubeClientTest, LeavesAWatchOnAServerThatIsNoLongerSound) {
  WatchBoth();
  const Descriptor peer = first.Accept();
  List(peer, 7, {});
  Stream(peer, Event("ADDED", Thing("a", 8)));
  ASSERT_TRUE(Sees("a@8 "));
  client->SetServers({{first.address(), 3, /*sound=*/false}, {second.address(), 2}});
  EXPECT_THAT(ScriptedBackend::Read(second.Accept()), HasSubstr("&resourceVersion=8 "));
}

TEST_F(KubeClientTest, GivesUpASilentServerAtTheTimeout) {
  options.timeout = milliseconds(50);
  WatchBoth();
  EXPECT_TRUE(second.HasCaller(kScriptPatience));
}

TEST_F(KubeClientTest, NoOddObjectStopsAListOrAWatch) {
  std::string many = "[0";
  for (int i = 0; i < (1 << 20); ++i) many += ",0";
  const std::string odd_metadata[] = {
      "\"managedFields\":[{\"fieldsV1\":{\"f:\xff\":{}}}]",
      R"("managedFields": [{"fieldsV1":{"f:\ud800]\"\\":1e999}}])",
      "\"managedFields\":" + std::string(20'000, '[') + std::string(20'000, ']'),
      "\"managedFields\":" + many + "]",
      "\"annotations\":{\"managedFields\":\"[\xc3\",\"\xed\xa0\x80\":\"\\udc00\\ud800\"}"};
  std::string items, events, listed, watched;
  char name = 'a';
  for (const std::string& odd : odd_metadata) {
    const std::string start = absl::StrCat(R"({"metadata":{)", odd, R"(,"namespace":"n","name":")",
                                           std::string(1, name), R"(","resourceVersion":)");
    absl::StrAppend(&items, items.empty() ? "" : ",", start, R"("1"}})");
    absl::StrAppend(&events, R"({"type":"MODIFIED","object":)", start, "\"8\"}}}\n");
    listed += name + std::string("@1 ");
    watched += name++ + std::string("@8 ");
  }
  Watch({{first.address()}});
  const Descriptor peer = first.Accept();
  Answer(peer, 200,
         R"({"kind":"List","metadata":{"resourceVersion":"7"},"items":[)" + items + "]}");
  ASSERT_TRUE(Sees(listed));
  Stream(peer, events);
  EXPECT_TRUE(Sees(watched));
}

TEST(KubeJsonTest, ChangesOnlyTextThatIsNotUnicode) {
  const auto read = [](const std::string& text) {
    return TextOf(ParseKubeJson(R"({"a":")" + text + R"("})").value(), "a");
  };
  EXPECT_EQ(read(R"(é\u00e9\ud83d\ude00\\ud800\"managedFields\":[1])"),
            R"(éé😀\ud800"managedFields":[1])");
  EXPECT_EQ(read("é\xff-\\ud800-\xc3"), "é\uFFFD-\uFFFD-\uFFFD");
  for (const char* cut : {R"({"managedFields":[[])", R"({"managedFields")", R"({"a":"\)"}) {
    EXPECT_FALSE(ParseKubeJson(cut).ok()) << cut;
  }
}

TEST_F(KubeClientTest, RepeatsAWriteAfterRetryAfter) {
  Start({{first.address()}});
  std::future<KubeReply> reply = client->Send({.method = "DELETE", .path = "/things/a"});
  const Descriptor peer = first.Accept();
  ScriptedBackend::Read(peer);
  const Time refused_at = Clock::now();
  ScriptedBackend::Send(peer, "HTTP/1.1 429 Busy\r\nRetry-After: 2\r\nContent-Length: 0\r\n\r\n");
  EXPECT_THAT(Answer(first.Accept(), 200, "done"), HasSubstr("DELETE /things/a "));
  EXPECT_GE(Clock::now() - refused_at, std::chrono::seconds(2));
  EXPECT_EQ(reply.get().value_or(""), "done");
}

TEST_F(KubeClientTest, ReportsTheFailureThatSaysWhatToFixOnce) {
  WatchBoth();
  for (int round = 0; round < 2; ++round) {
    Answer(first.Accept(), 403, R"({"message": "no\u001b"})");
    Answer(second.Accept(), 503, "");
    ASSERT_TRUE(first.HasCaller(kScriptPatience));
    EXPECT_EQ(mirror->TakeNewFailure().empty(), round > 0);
  }
  EXPECT_EQ(mirror->failure(), first.address().ToString() +
                                   ": answered 403: no\\x1b; RBAC must allow it to list things");
}

TEST_F(KubeClientTest, BoundsWhatItReads) {
  Watch({{first.address()}});
  const Descriptor peer = first.Accept();
  List(peer, 7, {Thing("a", 1)});
  Stream(peer, std::string(kMaxKubeBytes + 1, ' '));
  EXPECT_THAT(AwaitFailure(), HasSubstr("an event is over the limit of 16 MiB"));
  EXPECT_TRUE(Sees("a@1 "));
}

TEST_F(KubeClientTest, TakesNoReplyForAListUnlessItIsOne) {
  Watch({{first.address()}});
  Answer(first.Accept(), 200, R"({"kind": "Status"})");
  EXPECT_THAT(AwaitFailure(), HasSubstr("its reply is no list"));
  EXPECT_FALSE(mirror->TakeChanges());
}

TEST_F(KubeClientTest, SendsACallOnUntilOneGivesAClearAnswer) {
  Start({{first.address(), 1}, {second.address(), 2}});
  std::future<KubeReply> reply = client->Send({.method = "DELETE", .path = "/things/a"});
  Answer(first.Accept(), 429, "");
  EXPECT_THAT(Answer(second.Accept(), 409, ""), HasSubstr("DELETE /things/a "));
  EXPECT_TRUE(absl::IsAborted(reply.get().status()));
}

TEST(BackoffTest, DoublesWithJitterUpToHalfAMinute) {
  Backoff backoff;
  EXPECT_LE(backoff.Next(), milliseconds(500));
  for (int i = 0; i < 5; ++i) backoff.Next();
  std::set<Duration> pauses;
  for (int i = 0; i < 20; ++i) pauses.insert(backoff.Next());
  EXPECT_GT(pauses.size(), 10U);
  EXPECT_GE(*pauses.begin(), std::chrono::seconds(15));
  EXPECT_LE(*pauses.rbegin(), std::chrono::seconds(30));
}

}  // namespace
}  // namespace apilb
