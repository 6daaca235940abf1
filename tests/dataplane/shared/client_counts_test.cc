#include "dataplane/shared/client_counts.h"

#include <gtest/gtest.h>

#include <cstring>
#include <map>
#include <random>
#include <thread>

namespace apilb {
namespace {

using Counting = ClientCounts::Outcome;

Address NumberedClient(uint32_t number, bool is_v4 = true) {
  Address::Bytes bytes =
      Address::FromIp(is_v4 ? "0.0.0.0" : "2001:db8::1", 0).value_or(Address()).bytes();
  std::memcpy(&bytes[is_v4 ? 12 : 4], &number, sizeof number);
  return {bytes, 0};
}

TEST(ClientCounts, AgreeWithAMap) {
  std::mt19937 random(1);
  ClientCounts counts(1024, random());
  std::map<Address, uint32_t> expected;
  for (int step = 0; step < 100'000; ++step) {
    const Address client = NumberedClient(random() % 500, random() % 2 == 0);
    uint32_t& open = expected[client];
    if (open > 0 && random() % 2 == 0) {
      counts.Remove(client);
      --open;
    } else {
      ASSERT_EQ(counts.Add(client, 3), open < 3 ? Counting::kCounted : Counting::kOverLimit);
      open += open < 3;
    }
  }
}

TEST(ClientCounts, HaveAPlaceForEachConnectionThroughMuchChurn) {
  constexpr uint32_t kConnections = 65536;
  ClientCounts counts(kConnections, 7);
  for (uint32_t number = 0; number < 5 * kConnections; ++number) {
    if (number >= kConnections) counts.Remove(NumberedClient(number - kConnections));
    ASSERT_EQ(counts.Add(NumberedClient(number), 1), Counting::kCounted) << number;
  }
}

TEST(ClientCounts, NeverRefuseAStrangerWhenOverfull) {
  ClientCounts counts(1, 7);
  for (uint32_t number = 0; number < 10'000; ++number) {
    ASSERT_NE(counts.Add(NumberedClient(number), 1), Counting::kOverLimit);
  }
}

TEST(ClientCounts, LoseNothingBetweenThreads) {
  ClientCounts counts(64, 7);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&counts] {
      for (uint32_t step = 0; step < 20'000; ++step) {
        const Address client = NumberedClient(step % 3);
        if (counts.Add(client, 2) == Counting::kCounted) counts.Remove(client);
      }
    });
  }
  threads.clear();
  for (uint32_t number = 0; number < 3; ++number) {
    EXPECT_EQ(counts.Add(NumberedClient(number), 1), Counting::kCounted);
    EXPECT_EQ(counts.Add(NumberedClient(number), 1), Counting::kOverLimit);
  }
}

}  // namespace
}  // namespace apilb
