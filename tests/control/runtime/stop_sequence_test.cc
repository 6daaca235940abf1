#include "control/runtime/stop_sequence.h"

#include <gtest/gtest.h>

namespace apilb {
namespace {

using namespace std::chrono_literals;

TEST(StopSequence, AcceptsThroughTheDelayAndWaitsNoLongerThanTheGrace) {
  StopSequence stop(5s, 1h);
  EXPECT_EQ(stop.Advance(true, Time(1s)).next, kNever);
  ASSERT_TRUE(stop.Begin(Time(10s)));
  EXPECT_FALSE(stop.Begin(Time(12s)));
  std::vector<Time> stopped_accepting;
  Time now(12s);
  for (StopSequence::Step step; step = stop.Advance(true, now), !stop.over(); now = step.next) {
    if (step.stop_accepting) stopped_accepting.push_back(now);
  }
  EXPECT_EQ(stopped_accepting, std::vector{Time(15s)});
  EXPECT_EQ(now, Time(15s + 1h));
}

TEST(StopSequence, EndsWithTheLastConnectionButNotBeforeAcceptingHasStopped) {
  StopSequence stop(0s, 1h);
  stop.Begin(Time());
  EXPECT_TRUE(stop.Advance(false, Time()).stop_accepting);
  stop.Advance(true, Time());  // A client slipped in.
  EXPECT_FALSE(stop.over());
  stop.Advance(false, Time(1s));
  EXPECT_TRUE(stop.over());
}

}  // namespace
}  // namespace apilb
