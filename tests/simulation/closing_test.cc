// The closing rules, timeouts and limits, in simulated time.
#include <cerrno>

#include "tests/simulation/conversation.h"

namespace apilb {
namespace {

using ClosingTest = Conversation;

constexpr int kHour = 3'600'000;

TEST_F(ClosingTest, AnHourOfSilenceCutsNothingWhateverTheStage) {
  Start({1});
  const auto [client, backend] = Connect();
  const Call half_closed = Connect();
  SendFin(half_closed.client);
  FakeSocket& mute = ConnectClient("");
  Wait(kHour);
  Send(backend, "event");
  EXPECT_EQ(client.Read(), "event");
  Send(half_closed.backend, "reply");
  EXPECT_EQ(half_closed.client.Read(), "reply");
  Send(mute, "finally");
  EXPECT_EQ(Accept(0).Read(), "finally");
}

TEST_F(ClosingTest, FinWaitsBehindTheLastByteAndNoTimerRunsMeanwhile) {
  Start();
  const auto [client, backend] = Connect();
  const std::string reply = Flood(backend);
  SendFin(backend);
  Wait(kHour);
  EXPECT_FALSE(client.fin_received());
  EXPECT_TRUE(Drain(client) == reply);
  EXPECT_EQ(client.Available(), 0);
  Send(client, "thanks");
  EXPECT_EQ(backend.Read(), "thanks");
}

TEST_F(ClosingTest, StalledClientCostsAtMostOneChunkBeyondTheKernelsBuffers) {
  Start();
  const auto [client, backend] = Connect();
  Flood(backend);
  const FakeSocket& source = *backend.peer();
  const size_t held = source.arrived() - source.unread().size() - client.peer()->written();
  EXPECT_LE(held, RelayOptions().bulk_chunk);
  EXPECT_FALSE(backend.writable());
}

TEST_F(ClosingTest, SlowClientGetsWhatWasReceivedAndThenTheBackendsReset) {
  Start();
  const auto [client, backend] = Connect();
  const std::string received = Flood(backend).substr(0, backend.peer()->arrived());
  Close(backend, Ending::kReset);
  Wait(kHour);
  EXPECT_TRUE(Drain(client) == received);
  Wait(1000);
  EXPECT_EQ(client.Available(), -ECONNRESET);
  EXPECT_EQ(Closes(CloseReason::kBackendReset), 1);
}

TEST_F(ClosingTest, ClientIsClosed30SilentSecondsAfterTheBackendsFin) {
  Start();
  const auto [client, backend] = Connect();
  Wait(kHour);
  SendFin(backend);
  Wait(29'000);
  Send(client, "not silent");
  EXPECT_EQ(backend.Read(), "not silent");
  Wait(29'999);
  EXPECT_EQ(frontends_[0].connections(), 1);
  Wait(1);
  EXPECT_EQ(Closes(CloseReason::kHalfClosed), 1);
  EXPECT_EQ(client.Available(), 0);
}

TEST_F(ClosingTest, Those30SecondsStartWhenTheClientHasEveryByte) {
  Start();
  const auto [client, backend] = Connect();
  Send(backend, Noise(60'000));
  Send(backend, Noise(60'000));
  SendFin(backend);
  Wait(kHour);
  EXPECT_EQ(Drain(client).size(), 120'000);
  Wait(28'000);
  EXPECT_EQ(frontends_[0].connections(), 1);
  Wait(3000);
  EXPECT_EQ(Closes(CloseReason::kHalfClosed), 1);
}

TEST_F(ClosingTest, BackendThatHasSentFinGetsEveryByteHoweverLateItReads) {
  Start();
  const Call lingering = Connect();
  const Call finished = Connect();
  for (const auto& [client, backend] : {lingering, finished}) {
    SendFin(backend);
    Send(client, Noise(50'000));
    Send(client, Noise(50'000));
  }
  SendFin(finished.client);
  Wait(kHour);
  // Linux gives up on a closed socket's bytes within minutes.
  EXPECT_EQ(frontends_[0].connections(), 2);
  EXPECT_EQ(Drain(lingering.backend).size(), 100'000);
  EXPECT_EQ(Drain(finished.backend).size(), 100'000);
  Wait(31'000);
  EXPECT_EQ(Closes(CloseReason::kHalfClosed), 1);
  EXPECT_EQ(Closes(CloseReason::kFinished), 1);
}

TEST_F(ClosingTest, KeepAliveReapsDeadPeersOnEitherSide) {
  Start();
  const Call lost_client = Connect();
  const Call lost_after_fin = Connect();
  const Call lost_backend = Connect();
  SendFin(lost_after_fin.client);
  lost_client.client.Sever(true);
  lost_after_fin.client.Sever(true);
  lost_backend.backend.Sever(true);
  Wait(107'000);
  EXPECT_EQ(Closes(CloseReason::kClientReset), 2);
  EXPECT_EQ(Closes(CloseReason::kBackendReset), 1);
  EXPECT_EQ(lost_client.backend.Available(), -ECONNRESET);
  EXPECT_EQ(lost_backend.client.Available(), -ECONNRESET);
}

TEST_F(ClosingTest, StalledClientThatResetsFreesItsBackendAtOnce) {
  Start();
  const auto [client, backend] = Connect();
  Flood(backend);
  Close(client, Ending::kReset);
  EXPECT_TRUE(backend.failed());
  EXPECT_TRUE(plane_->HoldsNothing());
}

TEST_F(ClosingTest, IdleTimeoutCountsFromTheLastByteInEitherDirection) {
  Start({1}, {.idle_timeout = std::chrono::seconds(10)});
  const auto [client, backend] = Connect();
  for (FakeSocket* speaker : {&client, &backend, &client}) {
    Wait(9999);
    Send(*speaker, "x");
  }
  Wait(9999);
  EXPECT_EQ(frontends_[0].connections(), 1);
  Wait(1);
  EXPECT_EQ(Closes(CloseReason::kIdleTimeout), 1);
}

TEST_F(ClosingTest, IdleTimeoutSparesAClientThatIsOwedBytes) {
  Start({1}, {.idle_timeout = std::chrono::seconds(10)});
  const auto [client, backend] = Connect();
  const std::string reply = Flood(backend);
  Wait(kHour);
  EXPECT_TRUE(Drain(client) == reply);
}

TEST_F(ClosingTest, PeersThatVanishWithBytesOnTheWayAreLetGoInUnderTwoMinutes) {
  Start();
  const Call lost_client = Connect();
  const Call lost_backend = Connect();
  const Call stalled = Connect();
  const std::string owed = Flood(stalled.backend);
  Wait(kHour);
  lost_client.client.Sever(true);
  lost_backend.backend.Sever(true);
  Send(lost_client.backend, "event");
  Send(lost_backend.client, "request");
  Wait(50'000);
  plane_->Serve(listeners_, plane_->Quiesce());
  Wait(49'000);
  EXPECT_EQ(frontends_[0].connections(), 3);
  Wait(13'000);
  EXPECT_EQ(lost_client.backend.Available(), -ECONNRESET);
  EXPECT_EQ(lost_backend.client.Available(), -ECONNRESET);
  EXPECT_TRUE(Drain(stalled.client) == owed);
  EXPECT_EQ(frontends_[0].connections(), 1);
}

TEST_F(ClosingTest, OldBytesThatASlowClientReadsAreNoSignOfLifeAndSpareOnlyThatClient) {
  Start();
  const auto [client, backend] = Connect();
  const Call other = Connect();
  const std::string reply = Flood(backend);
  const Time frozen_at = network_.now();
  std::string read;
  for (int second = 0; second < 4; ++second) {
    Wait(1000);
    read += client.Read(reply.size() / 8);
    Wait();
    if (second == 2) plane_->Serve(listeners_, plane_->Quiesce());
    EXPECT_LE(plane_->LastHeard(backends_[0]), frozen_at);
  }
  EXPECT_EQ(plane_->Cut(backends_[0], 2, CloseReason::kEvicted), 1);
  EXPECT_EQ(other.client.Available(), -ECONNRESET);
  EXPECT_TRUE(read + Drain(client) == reply);

  Wait(1000);
  Send(backend, "new");
  EXPECT_EQ(plane_->LastHeard(backends_[0]), network_.now());
  EXPECT_EQ(plane_->Cut(backends_[0], 1, CloseReason::kEvicted), 1);
}

TEST_F(ClosingTest, FloodOnOneFrontendLeavesTheOtherItsReserve) {
  Start({1}, {.max_connections = 8});
  FakeSocket& first = ConnectClient("?");
  for (int i = 0; i < 19; ++i) ConnectClient("?");
  EXPECT_EQ(frontends_[0].connections(), 6);
  EXPECT_EQ(Closes(CloseReason::kMaxConnections), 14);
  for (int i = 0; i < 2; ++i) EXPECT_FALSE(ConnectClient("?", 1).failed());
  EXPECT_TRUE(ConnectClient("?", 1).failed());

  Close(first, Ending::kReset);
  EXPECT_FALSE(ConnectClient("?").failed());
}

TEST_F(ClosingTest, OutOfDescriptorsClientsAreShedAndNoBackendIsBlamed) {
  Start({1});
  const Call call = Connect();
  for (const size_t limit : {4, 5}) {
    network_.faults().descriptors = limit;
    EXPECT_TRUE(ConnectClient("?").failed());
  }
  EXPECT_EQ(Closes(CloseReason::kNoDescriptors), 2);
  EXPECT_FALSE(backends_[0].TakeFreshCheckRequest());
  Close(call.client, Ending::kReset);
  Connect();
}

TEST_F(ClosingTest, ABackendIsOfferedLittleRoomWhileItsClientDoesNotRead) {
  Start();
  const Call call = Connect();
  const FakeSocket& ours = *call.backend.peer();
  Flood(call.backend);
  EXPECT_TRUE(ours.unread_limited);
  // The limit outlasts a reload, and the next process lifts it.
  std::vector<ConnectionRecord> records = plane_->Quiesce();
  EXPECT_TRUE(ours.unread_limited);
  plane_->Serve(listeners_, std::move(records));
  size_t read = Drain(call.client).size();
  for (; read < 1 << 20; read += Drain(call.client).size()) Flood(call.backend);
  EXPECT_FALSE(ours.unread_limited);
}

}  // namespace
}  // namespace apilb
