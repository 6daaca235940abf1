// Events that follow each other closely move several at a time, unless somebody is talking.
#include "dataplane/heuristics/fan_out.h"

#include "tests/simulation/conversation.h"

namespace apilb {
namespace {

using namespace std::chrono_literals;

class FanOutTest : public Conversation {
 protected:
  static constexpr int kWatches = 60;

  void Watch(RelayOptions options = {}) {
    Start({1}, std::move(options));
    for (int i = 0; i < kWatches; ++i) watches_.push_back(Connect());
    Wait(2000);
  }

  // Sends an event to each watch, one every `gap`. Returns how many did not pass at once.
  int Change(Duration gap) {
    int delayed = 0;
    std::vector<Time> sent_at;
    const auto step = [&] {
      plane_->RunUntil(network_.now() + gap);
      for (size_t i = 0; i < sent_at.size(); ++i) {
        if (network_.now() < sent_at[i] + FanOut::kPause) continue;
        EXPECT_EQ(watches_[i].client.unread().size(), event_.size()) << "watch " << i;
      }
    };
    for (const Call& watch : watches_) {
      sent_at.push_back(network_.now());
      Send(watch.backend, event_);
      delayed += watch.client.unread().empty();
      step();
    }
    while (network_.now() < sent_at.back() + FanOut::kPause) step();
    for (const Call& watch : watches_) EXPECT_EQ(watch.client.Read(), event_);
    return delayed;
  }

  const std::string event_ = "MODIFIED";
  std::vector<Call> watches_;
};

TEST_F(FanOutTest, CloseEventsWaitAtMostOnePauseAndALoneOneNone) {
  Watch();
  EXPECT_EQ(Change(30us), kWatches - FanOut::kEventsBeforePause);
  Wait(20);
  Send(watches_[0].backend, event_);
  Send(watches_[1].backend, event_);
  EXPECT_EQ(watches_[0].client.Read() + watches_[1].client.Read(), event_ + event_);
}

TEST_F(FanOutTest, ItIsTurnedOffWithGathering) {
  Watch({.fast_paths = {.gather = false}});
  EXPECT_EQ(Change(30us), 0);
}

TEST_F(FanOutTest, NothingWaitsAfterARequestAKeystrokeOrANewClient) {
  Watch();
  const Call other = Connect();
  const std::string keystroke = std::string("\x17\3\3\0\x19", 5) + std::string(25, 'k');
  for (const std::string& said : {std::string("a request"), keystroke}) {
    Wait(20);
    Send(other.client, said);
    EXPECT_EQ(Change(30us), 0);
  }
  Wait(20);
  ConnectClient(hello_);
  EXPECT_EQ(Change(30us), 0);
  Wait(20);
  EXPECT_GT(Change(30us), 0);
}

TEST_F(FanOutTest, ShortRequestsAfterASlowReplyAreTalkToo) {
  Watch();
  const std::string repeated = std::string("\x17\3\3\0\x24", 5) + std::string(36, 'r');
  const Call other = Connect();
  Wait(20);
  for (int round = 0; round < 2; ++round) {
    Send(other.backend, "reply");
    Send(other.client, repeated);
  }
  EXPECT_EQ(Change(30us), 0);
}

TEST_F(FanOutTest, AHandoverInAPauseLosesNothing) {
  Watch();
  for (const Call& watch : watches_) Send(watch.backend, event_);
  ASSERT_TRUE(watches_.back().client.unread().empty());
  plane_->Serve(listeners_, plane_->Quiesce());
  Wait();
  for (const Call& watch : watches_) EXPECT_EQ(watch.client.Read(), event_);
}

}  // namespace
}  // namespace apilb
