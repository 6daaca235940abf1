#include "dataplane/base/networks.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace apilb {
namespace {

Address Ip(std::string_view text) { return Address::FromIp(text, 443).value_or(Address()); }

TEST(Network, EndsExactlyAtItsPrefix) {
  const Network network(Ip("192.0.2.77"), 27);
  EXPECT_EQ(network.ToString(), "192.0.2.64/27");
  for (const char* inside : {"192.0.2.64", "192.0.2.95", "::ffff:192.0.2.70"}) {
    EXPECT_TRUE(network.Contains(Ip(inside))) << inside;
  }
  for (const char* outside : {"192.0.2.63", "192.0.2.96", "::192.0.2.70"}) {
    EXPECT_FALSE(network.Contains(Ip(outside))) << outside;
  }
  EXPECT_EQ(Network::OfClient(Ip("2001:db8:1:2:3:4:5:6")).ToString(), "2001:db8:1:2::/64");
  EXPECT_EQ(Network::OfClient(Ip("192.0.2.7")).ToString(), "192.0.2.7");
}

TEST(Networks, NeitherFamilyIncludesTheOther) {
  EXPECT_FALSE(Networks({{Ip("::"), 0}}).Contains(Ip("192.0.2.1")));
  EXPECT_FALSE(Networks({{Ip("0.0.0.0"), 0}}).Contains(Ip("::1")));
  EXPECT_TRUE(Networks({{Ip("::"), 0}, {Ip("10.0.0.0"), 8}}).Contains(Ip("2001:db8::1")));
  EXPECT_FALSE(Networks({}).Contains(Ip("::1")));
}

TEST(Networks, AgreeWithTryingEachInTurn) {
  std::mt19937 random(1);
  // They differ in ten bits, so that networks often nest and touch.
  const auto any_address = [&random] {
    Address::Bytes bytes = Ip(random() % 2 == 0 ? "10.0.0.0" : "fd00::").bytes();
    bytes[14] = random() % 4;
    bytes[15] = random();
    return Address(bytes, 0);
  };
  for (int round = 0; round < 200; ++round) {
    std::vector<Network> list;
    for (int left = round % 40; left > 0; --left) {
      const Address member = any_address();
      list.emplace_back(member, Network::BitsOf(member) - static_cast<int>(random() % 9));
    }
    const Networks networks(list);
    for (int i = 0; i < 200; ++i) {
      const Address address = any_address().WithPort(random());
      ASSERT_EQ(networks.Contains(address),
                std::ranges::any_of(list, [&](auto& each) { return each.Contains(address); }));
    }
  }
}

}  // namespace
}  // namespace apilb
