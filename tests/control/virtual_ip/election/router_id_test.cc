#include "control/virtual_ip/election/router_id.h"

#include <gtest/gtest.h>

#include <chrono>

namespace apilb {
namespace {

TEST(RouterIdTest, FollowsItsGroupAndAvoidsOthers) {
  RouterId id(0, 0, Address());
  id.OnHeard(255, /*of_this_group=*/true, Time());
  EXPECT_EQ(id.Get(Time()), 255);
  id.OnHeard(1, /*of_this_group=*/false, Time());
  id.OnHeard(255, /*of_this_group=*/false, Time());
  EXPECT_EQ(id.Get(Time()), 2);
  id.OnHeard(255, /*of_this_group=*/true, Time());
  EXPECT_EQ(id.Get(Time()), 2);
  for (int other = 1; other <= 255; ++other) id.OnHeard(other, /*of_this_group=*/false, Time());
  EXPECT_EQ(id.Get(Time()), 0);
}

TEST(RouterIdTest, ConfiguredOneIsNotUsedWhileAnotherGroupHasIt) {
  RouterId id(51, 7, Address());
  id.OnHeard(9, /*of_this_group=*/true, Time());
  EXPECT_EQ(id.Get(Time()), 51);
  id.OnHeard(51, /*of_this_group=*/false, Time());
  EXPECT_EQ(id.Get(Time()), 0);
  EXPECT_EQ(id.Get(Time(std::chrono::hours(1))), 51);
}

}  // namespace
}  // namespace apilb
