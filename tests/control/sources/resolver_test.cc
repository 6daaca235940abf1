#include "control/sources/resolver.h"

#include <gtest/gtest.h>

#include <map>

#include "tests/healthcheck/probe/doorbell.h"

namespace apilb {
namespace {

std::vector<Address> ResolvedTo(std::initializer_list<const char*> ips) {
  std::vector<Address> addresses;
  for (const char* ip : ips) addresses.push_back(Address::FromIp(ip, 0).value_or(Address()));
  return addresses;
}

// Answers as the test says. A name that it has no answer for hangs until there is one.
class ScriptedDns : public std::enable_shared_from_this<ScriptedDns> {
 public:
  void Set(const std::string& name, absl::StatusOr<std::vector<Address>> answer) {
    const std::lock_guard lock(mutex_);
    answers_[name] = std::move(answer);
    changed_.notify_all();
  }
  Resolver::LookUp look_up() {
    return [self = shared_from_this()](const std::string& name) {
      std::unique_lock lock(self->mutex_);
      self->changed_.wait(lock, [&] { return self->answers_.contains(name); });
      return self->answers_.at(name);
    };
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, absl::StatusOr<std::vector<Address>>> answers_;
};

struct ResolverTest : testing::Test {
  void Start(Duration period) {
    resolver = std::make_unique<Resolver>(doorbell.notify(), period, dns->look_up());
  }
  Resolution Next() {
    const auto changes = doorbell.Wait() ? resolver->TakeChanges() : std::vector<Resolution>();
    return changes.size() == 1 ? changes[0] : Resolution{.error = "not exactly one change"};
  }

  std::shared_ptr<ScriptedDns> dns = std::make_shared<ScriptedDns>();
  Doorbell doorbell;
  std::unique_ptr<Resolver> resolver;
};

TEST_F(ResolverTest, FollowsANameAndKeepsItsLastAnswerThroughFailures) {
  Start(std::chrono::milliseconds(5));
  dns->Set("cp", absl::UnavailableError("no such name"));
  resolver->SetNames({"cp"});
  EXPECT_EQ(Next(), (Resolution{"cp", {}, "no such name"}));

  dns->Set("cp", ResolvedTo({"127.0.0.3", "127.0.0.2", "127.0.0.3"}));
  const auto both = ResolvedTo({"127.0.0.2", "127.0.0.3"});
  EXPECT_EQ(Next(), (Resolution{"cp", both, ""}));
  dns->Set("cp", absl::UnavailableError("timed out"));
  EXPECT_EQ(Next(), (Resolution{"cp", both, "timed out"}));
  dns->Set("cp", ResolvedTo({"0.0.0.0"}));
  EXPECT_EQ(Next(), (Resolution{"cp", both, "it has no address"}));
  dns->Set("cp", ResolvedTo({"::1"}));
  EXPECT_EQ(Next(), (Resolution{"cp", ResolvedTo({"::1"}), ""}));
}

TEST_F(ResolverTest, AHangingLookUpDelaysNeitherOtherNamesNorTheEnd) {
  Start(std::chrono::hours(1));
  dns->Set("quick", ResolvedTo({"::1"}));
  resolver->SetNames({"hanging", "quick"});
  EXPECT_EQ(Next().name, "quick");
  resolver.reset();
  dns->Set("hanging", ResolvedTo({"::1"}));
}

TEST_F(ResolverTest, ANameThatIsDroppedAndAddedAgainIsReportedAgainAtOnce) {
  Start(std::chrono::hours(1));
  dns->Set("cp", ResolvedTo({"::1"}));
  for (int i = 0; i < 50; ++i) {
    resolver->SetNames({"cp"});
    ASSERT_EQ(Next().addresses, ResolvedTo({"::1"}));
    resolver->SetNames({});
  }
}

}  // namespace
}  // namespace apilb
