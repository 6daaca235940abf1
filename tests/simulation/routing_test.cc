// A client reaches the pool that has its server name, or none.
#include "tests/simulation/conversation.h"

namespace apilb {
namespace {

// The default pool has backend 0, and the tenant has backends 1 and 2.
class RoutingTest : public Conversation {
 protected:
  void StartRouting(RelayOptions options = {}, bool refuse = false) {
    routing_ = {&routes_, 1};
    Start({1, 1, 1}, std::move(options));
    BackendSet all = published_.latest();
    tenant_.Publish({{all.members[1], all.members[2]}});
    published_.Publish({{all.members[0]}});
    routes_.Publish({.by_name = {{".tenant.test", {&tenant_}}},
                     .unmatched = refuse ? nullptr : &published_,
                     .frontends = 1,
                     .pools = 2});
  }
  void TearDown() override {
    plane_.reset();
    EXPECT_EQ(tenant_.connections() + published_.connections(), 0U);
  }
  void HandOver() { plane_->Serve(listeners_, plane_->Quiesce()); }

  const std::string named_ = MakeHelloFor("API.tenant.test");
  PublishedRoutes routes_{1};
  SharedPool tenant_{1, "tenant"};
};

TEST_F(RoutingTest, AHelloInAnyPiecesWithHandoversBetweenThemArrivesWhole) {
  StartRouting();
  for (uint64_t seed = 0; seed < 50; ++seed) {
    Dice dice(seed);
    const std::string hello = MakeHelloFor("api.tenant.test", 1 + dice.Below(60));
    FakeSocket& client = ConnectClient("");
    for (size_t at = 0, size = 0; at < hello.size(); at += size) {
      ASSERT_EQ(Attempts(), (Counts{0, seed, 0}));
      if (dice.Percent(10)) HandOver();
      Send(client, hello.substr(at, size = 1 + dice.Below(40)));
    }
    EXPECT_EQ(Accept(1).Read(), hello);
    Close(client, Ending::kReset);
  }
}

TEST_F(RoutingTest, HedgesStayInThePoolThroughAHandoverAndTheTimeoutBeginsAtTheHello) {
  StartRouting({.connect_timeout = std::chrono::seconds(2)});
  FakeSocket& client = ConnectClient("");
  Wait(5000);
  Send(client, named_);
  HandOver();
  Wait(60'000);
  EXPECT_EQ(Attempts(), (Counts{0, 1, 1}));
  EXPECT_EQ(Accept(2).Read(), named_);
}

TEST_F(RoutingTest, APoolThatIsDownSendsNobodyElsewhere) {
  StartRouting();
  for (const int backend : {1, 2}) SetReach(backend, Reach::kRefused);
  EXPECT_TRUE(ConnectClient(named_).failed());
  EXPECT_EQ(Attempts(), (Counts{0, 1, 1}));
}

TEST_F(RoutingTest, EarlyDataFollowsItsHello) {
  StartRouting();
  ConnectClient(named_ + "\x17\3\3early");
  EXPECT_EQ(Accept(1).Read(), named_ + "\x17\3\3early");
}

TEST_F(RoutingTest, OthersGoToTheDefaultPool) {
  StartRouting();
  for (const std::string& bytes : {MakeHelloFor("tenant.test"), hello_, std::string("GET /")}) {
    ConnectClient(bytes);
    EXPECT_EQ(Accept(0).Read(), bytes);
  }
}

TEST_F(RoutingTest, OrAreRefused) {
  StartRouting({}, /*refuse=*/true);
  EXPECT_TRUE(ConnectClient(MakeHelloFor("tenant.test")).failed());
  EXPECT_TRUE(ConnectClient("GET /").failed());
  EXPECT_EQ(Closes(CloseReason::kUnmatched), 2);
}

TEST_F(RoutingTest, AHelloThatNeverEndsReachesNobody) {
  StartRouting();
  SendFin(ConnectClient(named_.substr(0, named_.size() - 1)));
  ConnectClient(MakeClientHello(kMaxClientHello));
  EXPECT_EQ(Closes(CloseReason::kUnmatched), 2);
  ConnectClient("");
  ConnectClient(named_.substr(0, 20));
  Wait(9000);
  HandOver();
  Wait(999);
  EXPECT_EQ(Closes(CloseReason::kHelloTimeout), 0);
  Wait(1);
  EXPECT_EQ(Closes(CloseReason::kHelloTimeout), 2);
  EXPECT_EQ(Attempts(), (Counts{0, 0, 0}));
}

TEST_F(RoutingTest, AFrontendWithoutRoutesWaitsForNothing) {
  StartRouting();
  ConnectClient("", /*frontend=*/1);
  EXPECT_EQ(Attempts(), (Counts{1, 0, 0}));
}

TEST_F(RoutingTest, AFloodOfOnePoolLeavesTheOtherItsShare) {
  // The other frontend's reserve leaves this one 60.
  StartRouting({.max_connections = 80});
  for (int i = 0; i < 200; ++i) ConnectClient(named_);
  EXPECT_EQ(tenant_.connections(), 30U);
  EXPECT_EQ(tenant_.events()[PoolEvent::kShed], 170U);
  for (int i = 0; i < 15; ++i) {
    network_.SetSource(*Address::FromIp("192.0.2." + std::to_string(i), 0));
    EXPECT_FALSE(ConnectClient(hello_).failed());
  }
}

TEST_F(RoutingTest, AFloodOnAnotherFrontendTakesNothingFromAPoolsShareOfThisOne) {
  StartRouting({.max_connections = 80});
  for (int i = 0; i < 200; ++i) ConnectClient(hello_, /*frontend=*/1);
  for (int i = 0; i < 10; ++i) EXPECT_FALSE(ConnectClient(hello_).failed());
}

TEST_F(RoutingTest, SilentClientsThatFillTheFrontendMakeWayAfterASecond) {
  StartRouting({.max_connections = 80});
  for (int i = 0; i < 200; ++i) ConnectClient(named_.substr(0, 20));
  Wait(1000);
  for (int i = 0; i < 15; ++i) EXPECT_FALSE(ConnectClient(named_).failed());
}

}  // namespace
}  // namespace apilb
