#include "control/sources/discovery.h"

#include <gtest/gtest.h>

#include "control/sources/endpoint_slice.h"
#include "tests/healthcheck/doorbell.h"
#include "tests/healthcheck/scripted_backend.h"

namespace apilb {
namespace {

struct DiscoveryTest : testing::Test {
  static constexpr const char* kListed = R"({"kind": "EndpointSlice", "ports": [{"port": 6443}],
                                             "endpoints": [{"addresses": ["127.0.0.9"]}]})";

  void Start(Duration period) {
    auto credentials = std::make_shared<const Credentials>();
    discovery = *Discovery::Start(
        options, [credentials] { return credentials; }, doorbell.notify(),
        [this](const std::string& line) { warnings.push_back(line); }, period);
  }
  static void Answer(const Descriptor& peer, int status, const std::string& body) {
    EXPECT_TRUE(ScriptedBackend::Read(peer).starts_with(std::string("GET ") + kEndpointSlicePath));
    ScriptedBackend::Answer(peer, status, body);
  }
  bool Lists() {
    return doorbell.Wait() &&
           discovery->TakeList() == std::vector{*Address::Parse("127.0.0.9:6443")};
  }

  ScriptedBackend first, second;
  CheckOptions options{.mode = CheckMode::kHttp,
                       .connect_timeout = std::chrono::hours(1),
                       .timeout = std::chrono::hours(1)};
  Doorbell doorbell;
  std::vector<std::string> warnings;  // Read it once `discovery` is gone.
  std::unique_ptr<Discovery> discovery;
};

TEST_F(DiscoveryTest, AsksTheBestRankFirstAndTheNextAtOnceWhenThatFails) {
  Start(std::chrono::hours(1));
  discovery->SetSources({{second.address(), 3}, {first.address(), 1}});
  Answer(first.Accept(), 200, "not a slice");
  Answer(second.Accept(), 200, kListed);
  EXPECT_TRUE(Lists());
  discovery.reset();
  EXPECT_TRUE(warnings.empty());
}

TEST_F(DiscoveryTest, LeavesASilentSourceWhenABetterOneTurnsUp) {
  Start(std::chrono::hours(1));
  discovery->SetSources({{first.address(), 2}});
  const Descriptor silent = first.Accept();
  discovery->SetSources({{first.address(), 2}, {second.address(), 1}});
  Answer(second.Accept(), 200, kListed);
  EXPECT_TRUE(Lists());
}

TEST_F(DiscoveryTest, GivesUpASilentSourceAtTheTimeout) {
  options.timeout = std::chrono::milliseconds(50);
  Start(std::chrono::hours(1));
  discovery->SetSources({{first.address(), 1}, {second.address(), 2}});
  EXPECT_TRUE(second.HasCaller(kScriptPatience));
}

TEST_F(DiscoveryTest, KeepsItsConnectionAndIgnoresAnEmptyList) {
  Start(std::chrono::milliseconds(5));
  discovery->SetSources({{first.address(), 1}});
  const Descriptor peer = first.Accept();
  Answer(peer, 200, kListed);
  Answer(peer, 200, R"({"kind": "EndpointSlice", "endpoints": null})");
  ASSERT_TRUE(ScriptedBackend::Read(peer).starts_with("GET "));
  EXPECT_TRUE(Lists());
}

TEST_F(DiscoveryTest, WarnsOnceOfTheFailureThatSaysWhatToFix) {
  Start(std::chrono::milliseconds(5));
  discovery->SetSources({{first.address(), 1}, {second.address(), 2}});
  for (int round = 0; round < 3; ++round) {
    Answer(first.Accept(), 403, "");
    Answer(second.Accept(), 503, "");
  }
  discovery.reset();
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_NE(warnings[0].find("RBAC"), std::string::npos) << warnings[0];
}

}  // namespace
}  // namespace apilb
