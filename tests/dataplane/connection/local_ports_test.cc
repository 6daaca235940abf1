#include "dataplane/connection/local_ports.h"

#include <gtest/gtest.h>

namespace apilb {
namespace {

TEST(LocalPortsTest, TheDefaultRangeLeavesALoneFrontendAllButThoseOfTheProbes) {
  EXPECT_EQ(LocalPorts::Shared({32768, 60999}, {0, 1}), (PortRange{32768, 60779}));
  EXPECT_FALSE(LocalPorts::Reserve({32768, 60999}, {0, 1}).known());
  EXPECT_EQ(LocalPorts::Reserve({32768, 60999}, {1, 2}), (PortRange{59030, 60779}));
}

TEST(LocalPortsTest, PartsOfAnyRangeNeverOverlapAndHalfIsShared) {
  for (const PortRange all : {PortRange{1024, 65535}, {40000, 40099}, {5000, 5010}, {9, 9}, {}}) {
    for (uint8_t count = 0; count <= 16; ++count) {
      const PortRange shared = LocalPorts::Shared(all, {0, count});
      EXPECT_EQ(shared.first, all.first);
      EXPECT_GE(shared.last - shared.first, (all.last - all.first - 32) * 0.495);
      int last = shared.last;
      for (uint8_t index = 0; index < count; ++index) {
        const PortRange reserve = LocalPorts::Reserve(all, {index, count});
        if (!reserve.known()) continue;
        EXPECT_EQ(reserve.first, std::exchange(last, reserve.last) + 1);
      }
      EXPECT_LE(last, all.last);
    }
  }
}

}  // namespace
}  // namespace apilb
