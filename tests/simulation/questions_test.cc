// Client bytes that a silent backend leaves unanswered ask for a probe, and little else does.
#include "dataplane/heuristics/questions.h"

#include <array>
#include <deque>
#include <string>

#include "tests/simulation/conversation.h"

namespace apilb {
namespace {

using namespace std::chrono_literals;

class QuestionsTest : public Conversation {
 protected:
  // Lengths of records under TLS 1.3.
  static constexpr int kWindowUpdate = 30, kTwoWindowUpdates = 43, kPing = 34, kRequest = 120;

  QuestionsTest() {
    Start({1}, {.notify = [this] { ++notices_; }});
  }

  static std::string Sealed(int length) {
    return std::string{23, 3, 3, 0, static_cast<char>(length)} + std::string(length, 'x');
  }
  Call Idle() {
    const Call call = Connect();
    Send(call.backend, "!");
    Wait(5000);
    return call;
  }
  bool OverdueAfter(int milliseconds) {
    Wait(milliseconds);
    return backends_[0].TakeProbeRequest();
  }

  int notices_ = 0;
};

TEST_F(QuestionsTest, AnUnansweredRequestIsOverdueEachSecondForAMinute) {
  const Call call = Idle();
  Send(call.client, Sealed(kRequest));
  EXPECT_FALSE(OverdueAfter(999));
  EXPECT_TRUE(OverdueAfter(1));
  for (int second = 2; second <= 60; ++second) ASSERT_TRUE(OverdueAfter(1000)) << second;
  EXPECT_FALSE(OverdueAfter(3'600'000));
  EXPECT_EQ(notices_, 60);
}

TEST_F(QuestionsTest, OneThatNeedsNoAnswerLapsesAmongOthersThatGetTheirs) {
  const Call asker = Idle(), other = Idle();
  Send(asker.client, Sealed(kRequest));
  int alarms = 0;
  for (int i = 0; i < 200; ++i) {
    Send(other.client, Sealed(kRequest));
    Send(other.backend, "answer");
    alarms += OverdueAfter(1500);
  }
  EXPECT_EQ(alarms, 60);
}

TEST_F(QuestionsTest, ALongReplyThatStopsRaisesOneAlarm) {
  const Call call = Idle();
  for (const int gap : {1200, 200}) {
    for (int i = 0; i < 20; ++i) {
      Wait(gap);
      Send(call.backend, std::string(4096, 'x'));
      call.client.Read();
    }
    EXPECT_EQ(OverdueAfter(1200), gap == 200) << "slow pieces are a watch's events";
    EXPECT_FALSE(OverdueAfter(60'000));
  }
}

TEST_F(QuestionsTest, TheSizeOfAReceiptDependsOnTheVersionOfTls) {
  const Call call = Idle();
  for (const int length : {37, 50}) {
    Send(call.backend, "event");
    Send(call.client, Sealed(length).replace(5, 4, 4, '\0'));
    EXPECT_FALSE(OverdueAfter(2000));
    Send(call.backend, "event");
    Send(call.client, Sealed(length));
    EXPECT_TRUE(OverdueAfter(1000));
  }
}

TEST_F(QuestionsTest, SoAreFirstBytesAndUploads) {
  const Call call = Connect();
  EXPECT_TRUE(OverdueAfter(1000));
  Send(call.backend, "!");
  Flood(call.client);
  EXPECT_TRUE(OverdueAfter(1000));
}

TEST_F(QuestionsTest, MoreBytesDoNotPutItOff) {
  const Call call = Idle();
  for (int i = 0; i < 10; ++i) {
    Send(call.client, Sealed(kRequest));
    EXPECT_EQ(OverdueAfter(100), i == 9);
  }
}

TEST_F(QuestionsTest, AnsweredRequestsWakeNobody) {
  const Call call = Idle();
  for (int gap = 0; gap < 2000; gap += 10) {
    Send(call.client, Sealed(kRequest));
    Wait(900);
    Send(call.backend, "answer");
    ASSERT_FALSE(OverdueAfter(gap));
    call.backend.Read();
    call.client.Read();
  }
  EXPECT_EQ(notices_, 0);
}

TEST_F(QuestionsTest, BytesToOtherClientsPutItOffUntilTheyStop) {
  const Call asker = Idle(), watch = Idle();
  Send(asker.client, Sealed(kRequest));
  for (int i = 0; i < 20; ++i) {
    ASSERT_FALSE(OverdueAfter(500));
    Send(watch.backend, "event");
  }
  EXPECT_FALSE(OverdueAfter(999));
  EXPECT_TRUE(OverdueAfter(101));
  Send(asker.backend, "answer");
  EXPECT_FALSE(OverdueAfter(60'000));
}

TEST_F(QuestionsTest, EachClientNeedsItsOwnAnswer) {
  const Call first = Idle(), second = Idle();
  for (const bool both : {true, false, true}) {
    Send(first.client, Sealed(kRequest));
    Send(second.client, Sealed(kRequest));
    Send(first.backend, "answer");
    Send(first.backend, "more");
    if (both) Send(second.backend, "answer");
    EXPECT_EQ(OverdueAfter(5000), !both);
  }
}

TEST_F(QuestionsTest, ItOutlivesAClientThatGivesUp) {
  const Call asker = Idle();
  Idle();
  Send(asker.client, Sealed(kRequest));
  Close(asker.client, Ending::kReset);
  EXPECT_TRUE(OverdueAfter(1000));
}

TEST_F(QuestionsTest, ThenAByteToAnyClientEndsIt) {
  const Call asker = Idle(), watch = Idle();
  Send(asker.client, Sealed(kRequest));
  Close(asker.client, Ending::kReset);
  Send(watch.backend, "event");
  EXPECT_FALSE(OverdueAfter(60'000));
}

TEST_F(QuestionsTest, ItEndsWithTheLastClient) {
  const Call asker = Idle();
  Send(asker.client, Sealed(kRequest));
  Close(asker.client, Ending::kReset);
  EXPECT_FALSE(OverdueAfter(60'000));
}

TEST_F(QuestionsTest, ReceiptsForEventsAreNoQuestions) {
  const Call watch = Idle();
  for (int i = 0; i < 20; ++i) {
    Send(watch.backend, "event");
    Wait(20);
    Send(watch.client, Sealed(i % 2 == 0 ? kWindowUpdate : kTwoWindowUpdates));
    ASSERT_FALSE(OverdueAfter(3000));
  }
}

TEST_F(QuestionsTest, APingIsOneAndSoIsAnythingAfterALull) {
  const Call watch = Idle();
  Send(watch.backend, "event");
  Send(watch.client, Sealed(kPing));
  EXPECT_TRUE(OverdueAfter(1000));
  Send(watch.backend, "pong");
  EXPECT_FALSE(OverdueAfter(1000));
  Send(watch.client, Sealed(kTwoWindowUpdates));
  EXPECT_TRUE(OverdueAfter(1000));
}

TEST_F(QuestionsTest, AClientThatOnlyTalksStopsRaisingAlarmsAndSilencesNoOther) {
  const Call talker = Idle(), other = Idle();
  int alarms = 0;
  for (int i = 0; i < 1000; ++i) {
    Send(talker.client, Sealed(kRequest));
    talker.backend.Read();
    alarms += OverdueAfter(300);
  }
  EXPECT_EQ(alarms, 120);
  Send(other.client, Sealed(kRequest));
  EXPECT_TRUE(OverdueAfter(1000));
  Send(other.backend, "answer");
  Send(talker.backend, "answer");
  Send(talker.client, Sealed(kRequest));
  EXPECT_TRUE(OverdueAfter(1000));
}

TEST(QuestionsOfTwoWorkersTest, WhatOneHearsPutsOffTheOthersAlarm) {
  Backend backend(FakeAddress(6443), 2);
  Questions asking(0), hearing(1);
  Questions::Asker asker, hearer;
  asking.Join(backend);
  hearing.Join(backend);
  const Time start{1h};
  asking.OnQuestion(backend, asker, start);
  hearing.OnHeard(backend, hearer, 1, start + 200ms);
  EXPECT_FALSE(asking.Look(asking.look_at()));
  EXPECT_EQ(asking.look_at(), start + 1200ms);
  EXPECT_TRUE(asking.Look(asking.look_at()));
  EXPECT_EQ(asking.look_at(), start + 2200ms);
}

TEST(QuestionsOfManyBackendsTest, OnlyThoseWithConnectionsAreLookedAt) {
  std::deque<Backend> backends;
  Questions questions(0);
  std::array<Questions::Asker, 4> askers;
  for (int i = 0; i < 4; ++i) {
    questions.Join(backends.emplace_back(FakeAddress(6443 + i), 1));
    questions.OnQuestion(backends.back(), askers[i], Time(1h));
  }
  questions.Leave(backends[0], askers[0]);
  questions.Leave(backends[3], askers[3]);
  EXPECT_TRUE(questions.Look(questions.look_at()));
  for (int i = 0; i < 4; ++i) EXPECT_EQ(backends[i].TakeProbeRequest(), i == 1 || i == 2) << i;
}

}  // namespace
}  // namespace apilb
