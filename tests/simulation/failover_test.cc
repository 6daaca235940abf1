// Failover that clients do not see, to the millisecond.
#include <cerrno>

#include "dataplane/wire/client_hello.h"
#include "tests/simulation/conversation.h"

namespace apilb {
namespace {

using FailoverTest = Conversation;

TEST_F(FailoverTest, RefusedOrFailedConnectMovesOnAtOnce) {
  Start({1, 1, 4});
  SetReach(0, Reach::kRefused);
  SetReach(1, Reach::kNoRoute);
  ConnectClient("GET /");
  EXPECT_EQ(Accept(2).Read(), "GET /");
  for (const int backend : {0, 1}) {
    EXPECT_EQ(Failovers(backend, FailoverReason::kConnectFailed), 1);
    EXPECT_TRUE(backends_[backend].TakeFreshCheckRequest());
  }
  EXPECT_FALSE(backends_[2].TakeFreshCheckRequest());
}

TEST_F(FailoverTest, AClientLeavesABackendThatLacksItsNameAndReturnsIfNoOtherAnswers) {
  Start({1, 1});
  const auto names = std::make_shared<CertifiedNames>(CertifiedNames{.hosts = {"*.example"}});
  published_.Publish({{{.backend = &backends_[0]},
                       {.backend = &backends_[1], .attributes = {.priority = 1}, .names = names}}});
  const std::string hello = MakeHelloFor("api.example");
  FakeSocket& client = ConnectClient(hello.substr(0, 20));
  Accept(0);
  Send(client, hello.substr(20));
  FakeSocket& named = Accept(1);
  EXPECT_EQ(named.Read(), hello);
  EXPECT_EQ(backends_[0].totals().failovers, apilb::Counts<FailoverReason>());
  Close(named, Ending::kReset);
  EXPECT_EQ(Accept(0).Read(), hello);

  ConnectClient(MakeHelloFor("api.other"));
  EXPECT_EQ(Attempts(), (Counts{3, 1}));
}

TEST_F(FailoverTest, SlowConnectIsRacedAfter250Milliseconds) {
  Start();
  SetReach(0, Reach::kBlackHole);
  FakeSocket& client = ConnectClient(hello_);
  Wait(249);
  EXPECT_EQ(Attempts(), (Counts{1, 0, 0}));
  Wait(1);
  FakeSocket& racer = Accept(1);
  EXPECT_EQ(racer.Read(), hello_);
  Send(racer, "answer");
  EXPECT_EQ(client.Read(), "answer");
  EXPECT_EQ(Failovers(0, FailoverReason::kConnectSlow), 1);
  EXPECT_EQ(backends_[0].connections(), 0);
}

TEST_F(FailoverTest, RacedConnectMayStillWinAndThenHasTheBytesAlone) {
  Start({1, 1});
  SetConnectDelay(0, 300);
  SetConnectDelay(1, 100);
  ConnectClient("GET /");
  Wait(5000);
  EXPECT_EQ(Attempts(), (Counts{1, 1}));
  EXPECT_EQ(Accept(0).Read(), "GET /");
  EXPECT_EQ(network_.waiting(backends_[1].address()), 0);
}

TEST_F(FailoverTest, WorseRankWaitsUntilEveryBetterBackendHasBeenSilentForASecond) {
  Start({1, 1, 3});
  SetReach(0, Reach::kBlackHole);
  SetReach(1, Reach::kBlackHole);
  ConnectClient(hello_);
  Wait(1249);
  EXPECT_EQ(Attempts(), (Counts{1, 1, 0}));
  Wait(1);
  EXPECT_EQ(Accept(2).Read(), hello_);
}

TEST_F(FailoverTest, ClientHelloGoesToTheNextWhenABackendClosesFirst) {
  Start();
  FakeSocket& client = ConnectClient(hello_);
  Close(Accept(0), Ending::kReset);
  FakeSocket& polite = Accept(1);
  EXPECT_EQ(polite.Read(), hello_);
  Close(polite, Ending::kOrderly);
  FakeSocket& last = Accept(2);
  EXPECT_EQ(last.Read(), hello_);
  EXPECT_EQ(client.Available(), -EAGAIN);
  Send(last, "answer");
  EXPECT_EQ(client.Read(), "answer");
  EXPECT_EQ(Failovers(1, FailoverReason::kClosedEarly), 1);
}

TEST_F(FailoverTest, ClientHelloInPiecesIsReplayedOnlyWhole) {
  Start();
  FakeSocket& client = ConnectClient(hello_.substr(0, 50));
  Close(Accept(0), Ending::kReset);
  FakeSocket& next = Accept(1);
  EXPECT_EQ(next.unread(), "");
  Send(client, hello_.substr(50));
  EXPECT_EQ(next.Read(), hello_);
}

TEST_F(FailoverTest, ClientHelloIsKeptUpTo16KiB) {
  Start();
  const std::string longest = MakeClientHello(kMaxClientHello - 9);
  ConnectClient(longest);
  Close(Accept(0), Ending::kReset);
  EXPECT_TRUE(Accept(1).Read() == longest);

  FakeSocket& client = ConnectClient(MakeClientHello(kMaxClientHello - 8));
  Close(Accept(0), Ending::kReset);
  EXPECT_EQ(client.Available(), -ECONNRESET);
}

TEST_F(FailoverTest, SilenceIsHedgedEachSecondAndTheFirstByteWins) {
  Start();
  FakeSocket& client = ConnectClient(hello_);
  Wait(999);
  EXPECT_EQ(Attempts(), (Counts{1, 0, 0}));
  Wait(1);
  EXPECT_EQ(Attempts(), (Counts{1, 1, 0}));
  Wait(1000);
  const std::array sockets = {&Accept(0), &Accept(1), &Accept(2)};
  for (FakeSocket* socket : sockets) EXPECT_EQ(socket->Read(), hello_);

  Send(*sockets[0], "at last");
  EXPECT_EQ(client.Read(), "at last");
  EXPECT_EQ(sockets[1]->Available(), -ECONNRESET);
  EXPECT_EQ(sockets[2]->Available(), -ECONNRESET);
  EXPECT_EQ(Failovers(0, FailoverReason::kSilent), 1);
}

TEST_F(FailoverTest, OtherClientBytesCommit) {
  Start();
  for (const std::string& bytes : {std::string("GET /"), hello_ + "early data"}) {
    FakeSocket& client = ConnectClient(bytes);
    Wait(5000);
    FakeSocket& backend = Accept(0);
    EXPECT_EQ(backend.Read(), bytes);
    Close(backend, Ending::kReset);
    EXPECT_EQ(client.Available(), -ECONNRESET);
  }
  EXPECT_EQ(Attempts(), (Counts{2, 0, 0}));
}

TEST_F(FailoverTest, BytesAfterAHedgeGoToOneBackend) {
  Start();
  FakeSocket& client = ConnectClient(hello_);
  Wait(1000);
  Send(client, "more");
  EXPECT_EQ(Accept(0).arrived() + Accept(1).arrived(), 2 * hello_.size() + 4);
  EXPECT_EQ(process_.open_sockets(), 2);
}

TEST_F(FailoverTest, AnyBackendByteCommits) {
  Start();
  FakeSocket& client = ConnectClient(hello_);
  FakeSocket& backend = Accept(0);
  Send(backend, "x");
  Wait(5000);
  Close(backend, Ending::kReset);
  EXPECT_EQ(client.Read(), "x");
  EXPECT_EQ(client.Available(), -ECONNRESET);
  EXPECT_EQ(Attempts(), (Counts{1, 0, 0}));
}

TEST_F(FailoverTest, BackendThatWorksThroughAQueueIsNotHedgedUntilItStops) {
  Start();
  std::deque<FakeSocket*> queue;
  for (int clients = 0; clients < 6; ++clients) {
    ConnectClient(hello_);
    queue.push_back(&Accept(0));
  }
  for (; queue.size() > 1; queue.pop_front()) {
    Wait(900);
    Send(*queue.front(), "answer");
  }
  Wait(999);
  EXPECT_EQ(Attempts(), (Counts{6, 0, 0}));
  Wait(1);
  EXPECT_EQ(Attempts(), (Counts{6, 1, 0}));
}

class SlowBackendsTest : public FailoverTest {
 protected:
  void Answered(int backend, int milliseconds) {
    backends_[backend].evidence().NoteAnswer(std::chrono::milliseconds(milliseconds),
                                             network_.now());
  }
  int MillisecondsUntilHedged() {
    ConnectClient(hello_);
    int waited = 0;
    for (; waited < 60'000 && Attempts()[1] == 0; waited += 100) Wait(100);
    return waited;
  }
};

TEST_F(SlowBackendsTest, HedgeIsPutOffByTheDelayThatAllHave) {
  Start();
  for (const int backend : {0, 1, 2}) Answered(backend, 3000 - 100 * backend);
  EXPECT_EQ(MillisecondsUntilHedged(), 2800 + 1000);
}

TEST_F(SlowBackendsTest, NotIfOneIsQuickAgain) {
  Start();
  for (const int backend : {0, 1, 2}) Answered(backend, 3000);
  Answered(2, 5);
  EXPECT_EQ(MillisecondsUntilHedged(), 1000);
}

TEST_F(SlowBackendsTest, NorIfThatWasLongAgo) {
  Start();
  for (const int backend : {0, 1, 2}) Answered(backend, 3000);
  Wait(10'000);
  EXPECT_EQ(MillisecondsUntilHedged(), 1000);
}

TEST_F(SlowBackendsTest, OneInWorseHealthDoesNotCountAsQuick) {
  Start({1, 1, 4});
  for (const int backend : {0, 1}) Answered(backend, 3000);
  EXPECT_EQ(MillisecondsUntilHedged(), 4000);
}

TEST_F(SlowBackendsTest, EachOfThreeIsStillTriedBeforeTheTimeout) {
  Start();
  for (const int backend : {0, 1, 2}) Answered(backend, 8500);
  EXPECT_EQ(MillisecondsUntilHedged(), 7000);
  Wait(1000);
  EXPECT_EQ(Attempts(), (Counts{1, 1, 1}));
}

TEST_F(FailoverTest, ClientHelloThatOthersOvertakeIsHedged) {
  Start();
  ConnectClient(hello_);
  Accept(0);
  Wait(900);
  ConnectClient(hello_);
  Send(Accept(0), "answer");
  Wait(100);
  Send(Accept(1), "answer");
  EXPECT_EQ(backends_[0].evidence().Take().fates[Fate::kIgnored], 1);
}

TEST_F(FailoverTest, AlertIsReplayedAndCountsOnceAnotherAccepts) {
  Start();
  FakeSocket& client = ConnectClient(hello_);
  FakeSocket& first = Accept(0);
  Send(first, MakeAlert());
  Close(first, Ending::kReset);
  EXPECT_EQ(Failovers(0, FailoverReason::kAlert), 0);
  FakeSocket& second = Accept(1);
  EXPECT_EQ(second.Read(), hello_);
  plane_->Serve(listeners_, plane_->Quiesce());
  Send(second, "answer");
  EXPECT_EQ(client.Read(), "answer");
  EXPECT_EQ(Failovers(0, FailoverReason::kAlert), 1);
  EXPECT_EQ(backends_[0].evidence().Take().fates[Fate::kRejected], 1);
}

TEST_F(FailoverTest, ClientHelloThatAllRejectGetsItsAlertAfterTwoReplaysAndNobodyIsBlamed) {
  Start({1, 1, 1, 1});
  FakeSocket& client = ConnectClient(hello_);
  for (const int backend : {0, 1, 2}) Send(Accept(backend), MakeAlert(backend));
  EXPECT_EQ(client.Read(), MakeAlert(2));
  EXPECT_EQ(Attempts(), (Counts{1, 1, 1, 0}));
  for (Backend& backend : backends_) {
    EXPECT_EQ(backend.totals().failovers, apilb::Counts<FailoverReason>());
    EXPECT_EQ(backend.evidence().Take().fates, apilb::Counts<Fate>());
  }
}

TEST_F(FailoverTest, AlertReachesTheClientIfNoOtherBackendAnswers) {
  Start({1, 4, 4});
  SetReach(1, Reach::kRefused);
  SetReach(2, Reach::kBlackHole);
  FakeSocket& client = ConnectClient(hello_);
  FakeSocket& backend = Accept(0);
  Send(backend, MakeAlert());
  SendFin(backend);
  plane_->Serve(listeners_, plane_->Quiesce());
  Wait(9000);
  EXPECT_EQ(client.Read(), MakeAlert());
  EXPECT_TRUE(client.fin_received());
}

TEST_F(FailoverTest, WarningAlertCommits) {
  Start();
  FakeSocket& client = ConnectClient(hello_);
  const std::string warning = {21, 3, 3, 0, 2, 1, 112};
  Send(Accept(0), warning);
  EXPECT_EQ(client.Read(), warning);
}

TEST_F(FailoverTest, BackendsThatCloseOnAClientWithoutAWholeHelloAreNotBlamed) {
  Start();
  for (const size_t size : {0, 10}) {
    ConnectClient(hello_.substr(0, size));
    Wait(2000);
    Close(Accept(0), Ending::kOrderly);
  }
  Wait(20'000);
  for (Backend& backend : backends_) {
    EXPECT_EQ(backend.totals().failovers, apilb::Counts<FailoverReason>());
    EXPECT_FALSE(backend.TakeFreshCheckRequest());
  }
}

TEST_F(FailoverTest, ClientsWaitForRoomRatherThanGoToAWorseRankButNotPastTheTimeout) {
  Start({1, 3});
  BackendSet set = *SharedPool::View(published_, 0);
  set.max_connections = 1;
  published_.Publish(set);
  const Call first = Connect();
  ConnectClient("second");
  Wait(5000);
  EXPECT_EQ(Attempts(), (Counts{1, 0}));
  Close(first.client, Ending::kReset);
  Wait(100);
  EXPECT_EQ(Accept(0).Read(), "second");

  FakeSocket& third = ConnectClient("third");
  Wait(8999);
  EXPECT_FALSE(third.failed());
  Wait(1);
  EXPECT_EQ(Closes(CloseReason::kConnectTimeout), 1);
}

TEST_F(FailoverTest, NoAttemptStartsAfterTheTimeoutButAConnectedOneStays) {
  Start({1, 1, 1}, {.connect_timeout = std::chrono::milliseconds(1500)});
  FakeSocket& client = ConnectClient(hello_);
  Wait(600'000);
  EXPECT_EQ(Attempts(), (Counts{1, 1, 0}));
  Send(Accept(1), "answer");
  EXPECT_EQ(client.Read(), "answer");
}

TEST_F(FailoverTest, ClientIsResetAtTheTimeoutIfNothingHasConnected) {
  Start();
  for (const int backend : {0, 1, 2}) SetReach(backend, Reach::kBlackHole);
  FakeSocket& client = ConnectClient(hello_);
  Wait(8999);
  EXPECT_EQ(client.Available(), -EAGAIN);
  Wait(1);
  EXPECT_EQ(client.Available(), -ECONNRESET);
  EXPECT_EQ(Closes(CloseReason::kConnectTimeout), 1);
  EXPECT_EQ(Attempts(), (Counts{1, 1, 1}));
}

TEST_F(FailoverTest, WithNowhereToGoTheClientIsResetAtOnceEvenAfterAPoliteClose) {
  Start({1, 1});
  SetReach(0, Reach::kRefused);
  FakeSocket& client = ConnectClient(hello_);
  FakeSocket& last = Accept(1);
  last.Read();
  Close(last, Ending::kOrderly);
  EXPECT_EQ(client.Available(), -ECONNRESET);
  EXPECT_EQ(Closes(CloseReason::kNoBackend), 1);
  EXPECT_EQ(Attempts(), (Counts{1, 1}));
}

TEST_F(FailoverTest, CutMovesAnUnansweredClientInsteadOfResettingIt) {
  Start();
  FakeSocket& client = ConnectClient(hello_);
  EXPECT_EQ(plane_->Cut(backends_[0], 1, CloseReason::kEvicted), 1);
  Wait();
  Send(Accept(1), "answer");
  EXPECT_EQ(client.Read(), "answer");
}

TEST_F(FailoverTest, AnswerThatCameWhileApilbWasPausedIsNotHedged) {
  Start();
  FakeSocket& client = ConnectClient(hello_);
  Accept(0).Write("answer");
  network_.AdvanceTo(network_.now() + std::chrono::seconds(20));
  Wait();
  EXPECT_EQ(client.Read(), "answer");
  EXPECT_EQ(Attempts(), (Counts{1, 0, 0}));
}

TEST_F(FailoverTest, HandoverKeepsTheHedgeOnTime) {
  Start();
  ConnectClient(hello_);
  Wait(600);
  plane_->Serve(listeners_, plane_->Quiesce());
  Wait(399);
  EXPECT_EQ(Attempts(), (Counts{1, 0, 0}));
  Wait(1);
  EXPECT_EQ(Accept(0).Read(), hello_);
  EXPECT_EQ(Accept(1).Read(), hello_);
}

TEST_F(FailoverTest, ClientsReachOnlyThePoolOfTheirFrontend) {
  Start({1});
  SharedPool other_pool(1);
  other_pool.Publish({.members = {{&backends_.emplace_back(FakeAddress(6444), 1)}}});
  SetReach(1, Reach::kListening);
  Frontend other("other", other_pool, 1);
  listeners_[1].frontend = &other;
  plane_->Serve(listeners_, plane_->Quiesce());

  ConnectClient(hello_, 1);
  Wait(5000);  // Its backend is silent, and yet it is not hedged to the first pool's.
  EXPECT_EQ(Attempts(), (Counts{0, 1}));
  ConnectClient(hello_, 0);
  EXPECT_EQ(Attempts(), (Counts{1, 1}));
  plane_.reset();
}

}  // namespace
}  // namespace apilb
