// A ClientTeller and a ClientLedger, with a link between them that may lose messages.
#include "control/virtual_ip/clients/client_ledger.h"

#include <algorithm>
#include <functional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "control/virtual_ip/clients/client_teller.h"
#include "control/virtual_ip/clients/prod_rounds.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace apilb {
namespace {

VirtualClient NumberedClient(uint32_t number, bool ipv6 = false) {
  Address::Bytes ip = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 10, 0, 0, 0};
  ip[0] = ipv6 ? 0xfd : 0;
  ip[14] = number >> 24;
  ip[15] = number >> 16;
  return {Address(ip, static_cast<uint16_t>(number)), 6443};
}

class ClientLedgerTest : public testing::Test {
 protected:
  using Milliseconds = std::chrono::milliseconds;

  void Connect(const VirtualClient& client) {
    connected_.insert(client);
    teller_.OnArrival(client, now_);
  }
  void Pass(Duration span) {
    const Time end = now_ + span;
    while (true) {
      if (now_ >= teller_.census_due()) {
        teller_.BeginCensus(now_);
        teller_.EndCensus(std::vector(connected_.begin(), connected_.end()));
      }
      while (const auto message = teller_.NextMessage(now_)) {
        ++sent_;
        ASSERT_LE(message->size(), ClientMessage::kMaxBytes);
        if (!is_lost_()) ledger_.Record(holder_, ReadClientMessage(*message).value(), now_);
      }
      const Time next = std::max(now_, std::min(teller_.census_due(), teller_.message_due()));
      now_ = std::min(next, end);
      if (next > end) return;
    }
  }
  std::set<VirtualClient> Known() const {
    const std::vector<VirtualClient> all = ClientLedger(ledger_).TakeAll();
    std::set<VirtualClient> known(all.begin(), all.end());
    EXPECT_EQ(known.size(), all.size());
    return known;
  }

  Time now_{};
  const Address holder_ = NumberedClient(1).client;
  ClientTeller teller_{UINT32_MAX - 1};
  ClientLedger ledger_;
  std::set<VirtualClient> connected_;
  std::function<bool()> is_lost_ = [] { return false; };
  size_t sent_ = 0;
};

TEST_F(ClientLedgerTest, ANewClientIsKnownAtOnce) {
  Pass(Milliseconds(500));
  for (uint32_t i = 0; i < 10; ++i) {
    Connect(NumberedClient(i, i % 2 == 0));
    Pass(Milliseconds(0));
    EXPECT_EQ(Known(), connected_);
  }
}

TEST_F(ClientLedgerTest, ALostArrivalIsRepeatedAndThenLeftToTheCensus) {
  Pass(Milliseconds(100));
  for (const auto& [loss, repair] : {std::pair(0, 50), std::pair(300, 2000)}) {
    is_lost_ = [] { return true; };
    Connect(NumberedClient(loss));
    Pass(Milliseconds(loss));
    ASSERT_NE(Known(), connected_);
    is_lost_ = [] { return false; };
    Pass(Milliseconds(repair));
    EXPECT_EQ(Known(), connected_);
  }
}

TEST_F(ClientLedgerTest, ClientsThatLeftComeLastAndAreThenForgotten) {
  Connect(NumberedClient(1));
  Connect(NumberedClient(2));
  Pass(Milliseconds(100));
  connected_.erase(NumberedClient(1));
  Pass(Milliseconds(2000));
  EXPECT_THAT(ClientLedger(ledger_).TakeAll(),
              testing::ElementsAre(NumberedClient(2), NumberedClient(1)));
  Pass(Milliseconds(2000));
  EXPECT_EQ(Known(), connected_);
}

TEST_F(ClientLedgerTest, APeerThatStartsLateSoonKnowsAll) {
  for (uint32_t i = 0; i < 1000; ++i) Connect(NumberedClient(i));
  Pass(Milliseconds(100));
  ledger_ = {};
  teller_.HurryCensus();
  Pass(Milliseconds(150));
  EXPECT_EQ(Known(), connected_);
}

TEST_F(ClientLedgerTest, AFailedCensusMakesNobodyForget) {
  Connect(NumberedClient(1));
  Pass(Milliseconds(100));
  for (uint32_t i = 2; i < 20; ++i) {
    teller_.BeginCensus(now_);
    teller_.EndCensus(std::nullopt);
    Connect(NumberedClient(i));
    Pass(Milliseconds(100));
  }
  EXPECT_EQ(Known(), connected_);
}

TEST_F(ClientLedgerTest, ChurnAndLossLeaveItCompleteAndBounded) {
  constexpr uint32_t kQuiet = 20'000;
  std::minstd_rand random(1);
  is_lost_ = [&random] { return random() % 20 == 0; };
  for (uint32_t i = 0; i < kQuiet; ++i) connected_.insert(NumberedClient(i, true));
  for (uint32_t step = 0; step < 20'000; ++step) {
    for (uint32_t i = 0; i < 5; ++i) teller_.OnArrival(NumberedClient(step * 5 + i), now_);
    Pass(Milliseconds(1));
    ASSERT_LT(ledger_.size(), 13 * kQuiet);
  }
  EXPECT_LT(sent_, 20 * 1400U);
  EXPECT_TRUE(std::ranges::includes(Known(), connected_));
}

TEST_F(ClientLedgerTest, AFloodOfArrivalsIsToldAtABoundedRate) {
  for (uint32_t step = 0; step < 1000; ++step) {
    for (uint32_t i = 0; i < 100; ++i)
      teller_.OnArrival(NumberedClient(step * 100 + i, true), now_);
    Pass(Milliseconds(1));
  }
  EXPECT_LE(sent_, 1400U + 48);
}

TEST_F(ClientLedgerTest, WhatIsHeardIsBoundedAndExpires) {
  const ClientMessage message{.clients =
                                  std::vector(ClientMessage::kMostClients, NumberedClient(1))};
  for (uint32_t i = 0; i < 100; ++i) ledger_.Record(NumberedClient(i).client, message, now_);
  EXPECT_EQ(ledger_.size(), ClientLedger::kMostHolders * message.clients.size());
  for (int i = 0; i < 8000; ++i) ledger_.Record(holder_, message, now_);
  EXPECT_LE(ledger_.size(), ClientLedger::kMostClients);
  ClientMessage later = message;
  later.generation = 1;
  ledger_.Record(holder_, later, now_);
  EXPECT_EQ(ledger_.size(), later.clients.size());
  EXPECT_EQ(ledger_.Expire(now_), now_ + ClientLedger::kMemory);
  EXPECT_EQ(ledger_.Expire(now_ + ClientLedger::kMemory), kNever);
  EXPECT_EQ(ledger_.size(), 0U);
}

TEST(ClientMessageTest, KeepsItsFormat) {
  const ClientMessage message{.kind = ClientMessage::Kind::kCensus,
                              .generation = 0x01020304,
                              .part = 1,
                              .parts = 2,
                              .clients = {{*Address::Parse("10.0.0.5:258"), 6443}}};
  const std::string bytes("\2\1\2\3\4\0\1\0\2\1\0\x19\x2b\12\0\0\5\1\2", 19);
  EXPECT_EQ(WriteClientMessage(message), bytes);
  EXPECT_EQ(ReadClientMessage(bytes + "a later addition"), message);
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_EQ(ReadClientMessage(bytes.substr(0, size)), std::nullopt);
  }
  EXPECT_EQ(ReadClientMessage("\4" + bytes.substr(1)), std::nullopt);
  EXPECT_EQ(ReadClientMessage(bytes + std::string(ClientMessage::kMaxBytes, 0)), std::nullopt);
}

TEST(ProdRoundsTest, ProdsEachClientInSpacedRoundsAtABoundedRate) {
  std::vector<VirtualClient> clients;
  for (uint32_t i = 0; i < 100'000; ++i) clients.push_back(NumberedClient(i));
  ProdRounds rounds;
  Time now{};
  rounds.Add(clients, now);
  std::vector<Time> of_last_client;
  size_t tries = 0;
  size_t sent = 0;
  const auto prod = [&](const VirtualClient& client) {
    if (++tries % 10'000 == 0) return false;  // The socket's buffer is full.
    ++sent;
    if (client == clients.back()) of_last_client.push_back(now);
    return true;
  };
  while (now != kNever) now = std::max(now, rounds.Advance(now, prod));
  EXPECT_EQ(sent, ProdRounds::kRounds * clients.size());
  ASSERT_EQ(of_last_client.size(), ProdRounds::kRounds);
  EXPECT_GT(of_last_client[0], Time(std::chrono::milliseconds(990)));
  EXPECT_LT(of_last_client[0], Time(std::chrono::milliseconds(1100)));
  EXPECT_GT(of_last_client[1] - of_last_client[0], std::chrono::milliseconds(500));
}

}  // namespace
}  // namespace apilb
