#include "dataplane/kernel/reset_sweep.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <set>
#include <vector>

#include "dataplane/base/descriptor.h"

namespace apilb {
namespace {

TEST(ResetSweepTest, FindsTheSocketsThatEndedBehindTheirBytesAndThenRests) {
  ResetSweep sweep;
  std::vector<Descriptor> open;
  std::set<int> ended;
  for (int i = 0; i < 300; ++i) {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    open.emplace_back(ends[0]);
    Descriptor far(ends[1]);
    ASSERT_EQ(send(far.get(), "x", 1, 0), 1);
    sweep.Add(ends[0]);
    sweep.Add(ends[0]);
    if (i % 2 == 0) {
      ended.insert(ends[0]);
    } else {
      open.push_back(std::move(far));
    }
  }

  const Time start;
  EXPECT_TRUE(sweep.Advance(start).empty());
  ASSERT_EQ(sweep.deadline(), start + ResetSweep::kPeriod);
  for (int slices = 0; sweep.deadline() != kNever; ++slices) {
    ASSERT_LT(slices, 10);
    for (const int socket : sweep.Advance(start + ResetSweep::kPeriod)) {
      EXPECT_EQ(ended.erase(socket), 1);
    }
  }
  EXPECT_TRUE(ended.empty());

  sweep.Add(open[0].get());
  sweep.Advance(start + ResetSweep::kPeriod);
  EXPECT_EQ(sweep.Advance(sweep.deadline()), std::vector{open[0].get()});
}

}  // namespace
}  // namespace apilb
