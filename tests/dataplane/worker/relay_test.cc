// Conversations through a DataPlane on the real engines. Those that need time to pass are in
// tests/simulation.
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <deque>
#include <thread>
#include <vector>

#include "dataplane/kernel/listen.h"
#include "dataplane/worker/data_plane.h"
#include "tests/dataplane/kernel/real_engines.h"
#include "tests/dataplane/peer.h"
#include "tests/fake/streams.h"

namespace apilb {
namespace {

constexpr size_t kLarge = 4 << 20;

class RelayTest : public testing::TestWithParam<EngineChoice> {
 protected:
  static constexpr int kMostWorkers = 4;

  struct Call {
    Peer client;
    Peer backend;
  };

  void SetUp() override {
    if (GetParam().engine == Engine::kIoUring) SkipWithoutIoUring();
    port_.Listen();
  }

  void Start(RelayOptions options = {}, std::vector<ConnectionRecord> records = {},
             Engine engine = GetParam().engine) {
    options.fast_paths = GetParam().fast_paths;
    plane_.reset();
    plane_ = DataPlane::Start(engine, options).value();
    backends_.Publish({.members = {{&backend_}}});
    plane_->Serve({{listener_.get(), &frontend_}}, std::move(records));
  }

  Peer ConnectClient(std::string_view first_bytes) {
    Peer client = Peer::Connect(LocalAddress(listener_.get()).value());
    client.SendWhatFits(first_bytes);
    return client;
  }

  Call Connect() {
    Call call = {ConnectClient("?"), port_.Accept()};
    EXPECT_EQ(call.backend.Read(1), "?");
    return call;
  }

  static void ExpectCarries(Peer& from, Peer& to, const std::string& bytes) {
    const std::jthread sender([&] { from.Send(bytes); });
    EXPECT_TRUE(to.Read(bytes.size()) == bytes);
  }

  // Sends until every buffer on the way is full, and returns what went.
  std::string Flood(Peer& from) {
    std::string sent;
    for (int refusals = 0; refusals < 20;) {
      const std::string bytes = Noise(size_t{64} * 1024, sent.size());
      const size_t count = from.SendWhatFits(bytes);
      sent.append(bytes, 0, count);
      refusals = count == 0 ? refusals + 1 : 0;
      if (count == 0) plane_->Connections();  // Gives every worker a turn.
    }
    return sent;
  }

  // Whether every connection ends, `count` of them for `reason`.
  bool AllClose(CloseReason reason, uint64_t count = 1) {
    return Eventually([&] { return frontend_.connections() + backend_.connections() == 0; }) &&
           frontend_.totals().closes[reason] == count;
  }

  Port port_;
  Backend backend_{port_.address(), kMostWorkers};
  SharedPool backends_{kMostWorkers};
  Frontend frontend_{"test", backends_, kMostWorkers};
  Descriptor listener_ = Listen(port_.address().WithPort(0)).value();
  std::deque<Backend> other_backends_;
  std::unique_ptr<DataPlane> plane_;
};

INSTANTIATE_TEST_SUITE_P(All, RelayTest, testing::ValuesIn(RealEngines()),
                         testing::PrintToStringParamName());

TEST_P(RelayTest, BytesStayExactFromSmallToBulkAndBackInBothDirectionsAtOnce) {
  Start();
  Call call = Connect();
  const auto talk = [](Peer& from, Peer& to, uint64_t seed) {
    for (const size_t size : {1UL, 300UL, kLarge, 5UL, 6UL, 7UL, 8UL, 9UL, 70'000UL, 1UL}) {
      ExpectCarries(from, to, Noise(size, seed++));
    }
    from.SendFin();
    EXPECT_TRUE(to.ReadsFin());
  };
  {
    const std::jthread upstream([&] { talk(call.client, call.backend, 0); });
    talk(call.backend, call.client, 100);
  }
  EXPECT_TRUE(AllClose(CloseReason::kFinished));
  EXPECT_EQ(backend_.totals().bytes_to_client, kLarge + 70'337);
  EXPECT_EQ(frontend_.totals().bytes_to_backend, kLarge + 70'338);
}

TEST_P(RelayTest, EitherSideMayGoOnAfterTheOthersFin) {
  Start();
  for (const bool client_first : {true, false}) {
    Call call = Connect();
    Peer& first = client_first ? call.client : call.backend;
    Peer& second = client_first ? call.backend : call.client;
    first.SendFin();
    ASSERT_TRUE(second.ReadsFin());
    ExpectCarries(second, first, Noise(500'000));
    second.SendFin();
    EXPECT_TRUE(first.ReadsFin());
  }
  EXPECT_TRUE(AllClose(CloseReason::kFinished, 2));
}

TEST_P(RelayTest, ResetFollowsWhatWasReceivedInEitherDirection) {
  Start();
  for (const bool client_resets : {true, false}) {
    Call call = Connect();
    Peer& sender = client_resets ? call.client : call.backend;
    Peer& reader = client_resets ? call.backend : call.client;
    sender.Send(Noise(50'000));
    ASSERT_TRUE(Eventually([&] { return sender.Delivered(); }));
    sender.Reset();
    EXPECT_TRUE(reader.Read(50'000) == Noise(50'000));
    EXPECT_TRUE(reader.ReadsReset());
  }
  EXPECT_TRUE(AllClose(CloseReason::kClientReset));
  EXPECT_TRUE(AllClose(CloseReason::kBackendReset));
}

TEST_P(RelayTest, StalledClientsHoldEveryPipeAndSlowNobody) {
  Start({.max_pipes = 1});
  std::array<Call, 2> stalled = {Connect(), Connect()};
  std::vector<std::string> owed;
  owed.reserve(stalled.size());
  for (Call& call : stalled) {
    owed.push_back(Flood(call.backend));
    call.backend.SendFin();
  }
  Call lively = Connect();
  ExpectCarries(lively.backend, lively.client, Noise(kLarge));
  for (size_t i = 0; i < stalled.size(); ++i) {
    EXPECT_TRUE(stalled[i].client.Read(owed[i].size()) == owed[i]);
    EXPECT_TRUE(stalled[i].client.ReadsFin());
  }
}

TEST_P(RelayTest, ClientHelloOutlivesARefusalAndAReset) {
  Start();
  const Port refusing;
  Port dying;
  dying.Listen();
  backends_.Publish(
      {.members = {{&other_backends_.emplace_back(refusing.address(), 1), 1, {.priority = 0}},
                   {&other_backends_.emplace_back(dying.address(), 1), 1, {.priority = 1}},
                   {&backend_, 1, {.priority = 2}}}});
  const std::string hello = MakeClientHello();
  Peer client = ConnectClient(hello);
  Peer doomed = dying.Accept();
  EXPECT_EQ(doomed.Read(hello.size()), hello);
  doomed.Reset();
  Peer backend = port_.Accept();
  EXPECT_EQ(backend.Read(hello.size()), hello);
  ExpectCarries(backend, client, "answer");
}

TEST_P(RelayTest, ClientIsResetWithNoBackendOrNoRoom) {
  Start({.max_connections = 1});
  backends_.Publish({});
  Peer homeless = Peer::Connect(LocalAddress(listener_.get()).value());
  EXPECT_TRUE(homeless.ReadsReset());
  EXPECT_TRUE(AllClose(CloseReason::kNoBackend));

  backends_.Publish({.members = {{&backend_}}});
  ASSERT_TRUE(Eventually([&] { return plane_->Loads()[0] == 0; }));
  Call admitted = Connect();
  EXPECT_EQ(ConnectClient("?").Read(1), "");
  ExpectCarries(admitted.backend, admitted.client, "still here");
  admitted.client.Reset();
  EXPECT_TRUE(AllClose(CloseReason::kMaxConnections));
}

TEST_P(RelayTest, WorkersShareConnectionsEvenlyAndCutTakesExactlyItsCount) {
  Start({.workers = 3});
  std::vector<Call> calls(12);
  for (Call& call : calls) call = Connect();
  EXPECT_EQ(plane_->Loads(), (std::vector<uint32_t>{4, 4, 4}));

  EXPECT_EQ(plane_->Cut(other_backends_.emplace_back(Address(), 3), 99, CloseReason::kDrained), 0);
  EXPECT_EQ(plane_->Cut(backend_, 7, CloseReason::kDrained), 7);
  EXPECT_EQ(plane_->Connections().size(), 5);
  EXPECT_EQ(plane_->Cut(backend_, 99, CloseReason::kDrained), 5);
  for (Call& call : calls) EXPECT_TRUE(call.client.ReadsReset() && call.backend.ReadsReset());
  EXPECT_TRUE(AllClose(CloseReason::kDrained, 12));
}

// So many that the ring arms them another way, and that their first bytes overrun its buffers.
TEST_P(RelayTest, BytesSentDuringALargeHandoverAllArrive) {
  constexpr size_t kCalls = 600;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max<rlim_t>(limit.rlim_cur, 5 * kCalls);
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  Start();
  std::deque<Call> calls;
  while (calls.size() < kCalls) calls.push_back(Connect());

  std::vector<ConnectionRecord> records = plane_->Quiesce();
  for (size_t i = 0; i < kCalls; i += 2) calls[i].backend.Send("during");
  Start({}, std::move(records));
  for (size_t i = 1; i < kCalls; i += 2) calls[i].backend.Send("after.");
  for (size_t i = 0; i < kCalls; ++i) {
    ASSERT_EQ(calls[i].client.Read(6), i % 2 == 0 ? "during" : "after.");
  }
}

TEST_P(RelayTest, HandoverAcrossEnginesAndWorkerCountsLosesNothing) {
  Start({.workers = 2});
  Call stalled = Connect();
  const std::string owed = Flood(stalled.backend);
  Call half_closed = Connect();
  half_closed.client.SendFin();
  const std::string hello = MakeClientHello();
  Call dialing = {ConnectClient(hello.substr(0, 9)), port_.Accept()};
  Call busy = Connect();
  {
    const std::jthread stream([&] { ExpectCarries(busy.backend, busy.client, Noise(4 * kLarge)); });
    for (int round = 0; round < 8; ++round) {
      const Engine engine = round % 2 == 0 ? Engine::kEpoll : GetParam().engine;
      Start({.workers = 1 + round % kMostWorkers}, plane_->Quiesce(), engine);
    }
  }
  std::vector<ConnectionRecord> records = plane_->Quiesce();
  EXPECT_EQ(records.size(), 4);
  Peer latecomer = ConnectClient("late");
  plane_->Serve({{listener_.get(), &frontend_}}, std::move(records));

  EXPECT_EQ(port_.Accept().Read(4), "late");
  EXPECT_TRUE(stalled.client.Read(owed.size()) == owed);
  EXPECT_TRUE(half_closed.backend.ReadsFin());
  ExpectCarries(half_closed.backend, half_closed.client, "reply");
  dialing.client.Send(hello.substr(9));
  EXPECT_EQ(dialing.backend.Read(hello.size()), hello);
}

}  // namespace
}  // namespace apilb
