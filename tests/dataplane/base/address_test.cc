#include "dataplane/base/address.h"

#include <gtest/gtest.h>
#include <netinet/in.h>

#include <cstring>

#include "tests/fake/dice.h"
#include "tests/fake/streams.h"

namespace apilb {
namespace {

TEST(SplitHostPortTest, ReadsEveryForm) {
  struct Case {
    std::string_view text;
    std::string_view host;
    std::optional<uint16_t> port;
  };
  for (const auto& [text, host, port] : std::initializer_list<Case>{
           {"cp-1", "cp-1", std::nullopt},
           {"cp-1:6443", "cp-1", 6443},
           {":443", "", 443},
           {"127.0.0.1:0", "127.0.0.1", 0},
           {"[::1]", "::1", std::nullopt},
           {"[::1]:65535", "::1", 65535},
           {"fd00::1:443", "fd00::1:443", std::nullopt},
       }) {
    const absl::StatusOr<HostPort> split = SplitHostPort(text);
    ASSERT_TRUE(split.ok()) << text;
    EXPECT_EQ(split->host, host);
    EXPECT_EQ(split->port, port);
  }
}

TEST(SplitHostPortTest, RefusesBadPortsAndBrackets) {
  for (const char* text : {"a:", "a:65536", "a:-1", "a:+1", "a: 1", "a:1 ", "a:0x10", "a:https",
                           "a:4294967297", "[::1", "[::1]443", "[::1]:"}) {
    EXPECT_FALSE(SplitHostPort(text).ok()) << text;
  }
}

TEST(AddressTest, ParseWantsAnIpAndAPort) {
  for (const char* text : {"", "127.0.0.1", ":443", "localhost:443", "127.1:443", "256.0.0.1:1",
                           "[::1]", "[fe80::1%lo]:443"}) {
    EXPECT_FALSE(Address::Parse(text).ok()) << text;
  }
  EXPECT_FALSE(Address::FromIp(std::string_view("127.0.0.1\0x", 11), 1));
}

TEST(AddressTest, SpellingsOfOneAddressAreEqual) {
  EXPECT_EQ(Address::Parse("[::ffff:127.0.0.1]:1").value(), Address::Parse("127.0.0.1:1").value());
  EXPECT_EQ(Address::Parse("[::ffff:127.0.0.1]:1")->family(), AF_INET);
  EXPECT_EQ(Address::Parse("[FD00:0:0::01]:1")->ToString(), "[fd00::1]:1");
  EXPECT_NE(Address::Parse("127.0.0.1:1").value(), Address::Parse("127.0.0.1:2").value());
}

TEST(AddressTest, KnowsWildcardsAndLoopback) {
  for (const char* text : {"0.0.0.0:1", "[::]:1"}) {
    EXPECT_TRUE(Address::Parse(text)->is_wildcard()) << text;
    EXPECT_FALSE(Address::Parse(text)->is_loopback()) << text;
  }
  for (const char* text : {"127.0.0.1:1", "127.255.0.0:1", "[::1]:1"}) {
    EXPECT_TRUE(Address::Parse(text)->is_loopback()) << text;
    EXPECT_FALSE(Address::Parse(text)->is_wildcard()) << text;
  }
  for (const char* text : {"128.0.0.1:1", "0.0.0.1:1", "[::7f00:1]:1", "[fd00::]:1"}) {
    EXPECT_FALSE(Address::Parse(text)->is_loopback() || Address::Parse(text)->is_wildcard());
  }
}

TEST(AddressTest, AnyAddressSurvivesTextAndSockaddr) {
  Dice dice(1);
  for (int round = 0; round < 2000; ++round) {
    sockaddr_in6 raw = {.sin6_family = AF_INET6, .sin6_port = static_cast<uint16_t>(dice.Roll())};
    std::string bytes = Noise(16, round);
    const size_t zeros = dice.Below(17);
    bytes.replace(dice.Below(17 - zeros), zeros, zeros, '\0');
    if (dice.Percent(30)) bytes.replace(0, 12, std::string(10, '\0') + "\xff\xff");
    std::memcpy(&raw.sin6_addr, bytes.data(), bytes.size());

    const Address address =
        Address::FromSockaddr(reinterpret_cast<sockaddr*>(&raw)).value_or(Address());
    ASSERT_EQ(address.port(), ntohs(raw.sin6_port));
    ASSERT_EQ(Address::Parse(address.ToString()).value(), address) << address.ToString();
    ASSERT_EQ(Address::FromIp(address.ip(), 7), address.WithPort(7));
    sockaddr_storage storage{};
    address.ToSockaddr(storage);
    ASSERT_EQ(Address::FromSockaddr(reinterpret_cast<sockaddr*>(&storage)), address);
  }
}

TEST(AddressTest, WildcardsOverlapWhatTheyCover) {
  const auto overlap = [](const char* left, const char* right) {
    const Address a = Address::Parse(left).value(), b = Address::Parse(right).value();
    EXPECT_EQ(a.Overlaps(b), b.Overlaps(a));
    return a.Overlaps(b);
  };
  EXPECT_TRUE(overlap("[::]:1", "127.0.0.1:1"));
  EXPECT_TRUE(overlap("[::]:1", "0.0.0.0:1"));
  EXPECT_TRUE(overlap("0.0.0.0:1", "127.0.0.1:1"));
  EXPECT_TRUE(overlap("[::1]:1", "[::1]:1"));
  EXPECT_FALSE(overlap("0.0.0.0:1", "[::1]:1"));
  EXPECT_FALSE(overlap("127.0.0.1:1", "127.0.0.2:1"));
  EXPECT_FALSE(overlap("[::]:1", "[::]:2"));
  EXPECT_FALSE(overlap("[::]:0", "[::]:0"));
}

}  // namespace
}  // namespace apilb
