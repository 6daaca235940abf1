#include "dataplane/shared/shared_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

#include "tests/dataplane/peer.h"

namespace apilb {
namespace {

// Every field tells the edition, so a torn or freed set shows.
BackendSet Edition(int number) {
  return {
      .members = std::vector<Member>(1 + number % 7, Member{.attributes = {.priority = number}}),
      .slow_start = Duration(number)};
}

TEST(SharedPoolTest, StartsEmpty) {
  SharedPool published(1);
  EXPECT_TRUE(SharedPool::View(published, 0)->members.empty());
}

TEST(SharedPoolTest, PublishWaitsForAReaderOfTheOldSetButOtherReadersDoNot) {
  SharedPool published(2);
  published.Publish(Edition(1));
  std::atomic<bool> returned = false;
  std::jthread writer;
  {
    const SharedPool::View held(published, 0);
    writer = std::jthread([&] {
      published.Publish(Edition(2));
      returned = true;
    });
    EXPECT_TRUE(Eventually([&] { return *SharedPool::View(published, 1) == Edition(2); }));
    EXPECT_FALSE(returned);
    EXPECT_EQ(*held, Edition(1));
  }
  EXPECT_TRUE(Eventually([&] { return returned.load(); }));
}

TEST(SharedPoolTest, ReadersSeeWholeSetsAndNoneOlderThanThePublishThatReturned) {
  constexpr int kReaders = 2;
  SharedPool published(kReaders);
  published.Publish(Edition(0));
  std::atomic<int> in_force = 0;
  std::atomic<int> reads = 0;
  const auto read = [&](const std::stop_token& stop, int reader) {
    for (; !stop.stop_requested(); ++reads, std::this_thread::yield()) {
      const int oldest = in_force;
      const SharedPool::View view(published, reader);
      const auto number = static_cast<int>(view->slow_start.count());
      EXPECT_GE(number, oldest);
      EXPECT_EQ(*view, Edition(number));
    }
  };
  const std::jthread first(read, 0);
  const std::jthread second(read, 1);
  for (int number = 1; number < 2000 || reads < 200; ++number) {
    published.Publish(Edition(number));
    in_force = number;
  }
}

}  // namespace
}  // namespace apilb
