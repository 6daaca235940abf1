#include "control/runtime/recent_trouble.h"

#include <gtest/gtest.h>

namespace apilb {
namespace {

TEST(RecentCountTest, GrowthCountsForAWhileAndTheFirstLookNotAtAll) {
  const Time start;
  RecentCount count;
  count.Look(7, start);
  EXPECT_FALSE(count.growing(start));
  count.Look(8, start);
  count.Look(8, start + RecentCount::kMemory / 2);
  EXPECT_TRUE(count.growing(start + RecentCount::kMemory / 2));
  EXPECT_FALSE(count.growing(start + RecentCount::kMemory));
}

}  // namespace
}  // namespace apilb
