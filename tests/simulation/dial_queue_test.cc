// New connections cannot starve open ones, however slow the kernel is to connect.
#include "tests/simulation/conversation.h"

namespace apilb {
namespace {

using namespace std::chrono_literals;

class DialQueueTest : public Conversation {
 protected:
  static constexpr int kCrowd = 100;

  void LetACrowdArrive() {
    network_.faults().slow_connect = 100;
    for (int i = 0; i < kCrowd; ++i) network_.Connect(FakeAddress(443)).Write("crowd");
  }
  void Turns(int count) {
    for (; count > 0; --count) {
      network_.DeliverAll();
      plane_->TurnOne();
    }
    network_.DeliverAll();
  }
};

TEST_F(DialQueueTest, AnOpenConnectionWaitsForAtMostAFewConnects) {
  Start({1});
  const Call call = Connect();
  LetACrowdArrive();
  for (int round = 0; round < 10; ++round) {
    const Time began = network_.now();
    call.client.Write("ping");
    while (call.backend.Read().empty()) Turns(1);
    EXPECT_LE(network_.now() - began, 10ms);
  }
  Wait();
  EXPECT_EQ(Attempts(), Counts{1 + kCrowd});
}

TEST_F(DialQueueTest, FrontendsTakeTurns) {
  Start({1});
  LetACrowdArrive();
  Turns(10);
  ASSERT_EQ(frontends_[0].connections(), kCrowd);
  network_.Connect(FakeAddress(444)).Write("other");
  Turns(8);
  EXPECT_EQ(frontends_[1].totals().bytes_to_backend, 5);
}

TEST_F(DialQueueTest, NobodyWaitsPastTheConnectTimeout) {
  Start({1}, {.connect_timeout = 100ms});
  LetACrowdArrive();
  Wait(1000);
  EXPECT_GT(Closes(CloseReason::kConnectTimeout), 0);
  EXPECT_EQ(Attempts()[0] + Closes(CloseReason::kConnectTimeout), kCrowd);
}

}  // namespace
}  // namespace apilb
