#include "healthcheck/standing/common_names.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace apilb {
namespace {

using namespace std::chrono_literals;
using Names = std::vector<std::string>;

class CommonNamesTest : public testing::Test {
 protected:
  void Ask(const std::string& name, ClientSet client = 1) {
    samples_.NoteAsked(TagOfName(name), client, name);
  }
  void Take(Duration later = 1s) { names_.Add(samples_.Take(), now_ += later); }

  Time now_{1h};
  NameSamples samples_;
  CommonNames names_;
};

TEST_F(CommonNamesTest, AnAddressCountsOnceForANameHoweverOftenItAsks) {
  for (int i = 0; i < 1000; ++i) Ask("api");
  Take();
  EXPECT_EQ(names_.hosts(), Names());
  Ask("api");
  Take();
  EXPECT_EQ(names_.hosts(), Names{"api"});
}

TEST_F(CommonNamesTest, AFloodOfOtherNamesNeitherGrowsTheTallyNorDisplacesACommonOne) {
  for (int round = 0; round < 100; ++round) {
    if (round < 5) Ask("api");
    for (int i = 0; i < 200; ++i) Ask("scan-" + std::to_string(round * 200 + i));
    Take();
    ASSERT_LE(names_.tally.size(), CommonNames::kTallied);
    if (round == 0) names_.Add({{0, "api"}, {0, "api"}}, now_);
  }
  EXPECT_EQ(names_.hosts(), Names{"api"});
}

TEST_F(CommonNamesTest, ProbesAskOnlyForHostNames) {
  for (int round = 0; round < 3; ++round) {
    for (const char* name : {"192.0.2.10", "a/b", "new\nline", "u@host", "api"}) {
      Ask(name);
      Take();
    }
  }
  EXPECT_EQ(names_.common().size(), 2U);
  EXPECT_EQ(names_.hosts(), Names{"api"});
}

TEST_F(CommonNamesTest, NamesThatNobodyAsksForFadeAway) {
  names_.Add(std::vector<NameSamples::Sample>(8, {0, "api"}), now_);
  for (int i = 0; i < 4; ++i) Take(CommonNames::kHalfLife);
  EXPECT_TRUE(names_.tally.empty());
}

}  // namespace
}  // namespace apilb
