#include "control/virtual_ip/held_address.h"

#include <string>

#include "dataplane/kernel/listen.h"
#include "gmock/gmock.h"
#include "tests/control/virtual_ip/machines.h"

namespace apilb {
namespace {

class HeldAddressTest : public MachinesTest {
 protected:
  using Owner = AddressPresence::Owner;

  static HeldAddress Open(const Address& address = Virtual()) {
    return HeldAddress::Open(address).value();
  }
  static NetworkInterface Wire() { return FindInterface(Virtual(), "").value(); }
  static std::string Network() { return ipv4() ? "/24" : "/64 nodad"; }
  static std::string AddressesAndRoutes() {
    const std::string ip = ipv4() ? "ip -4 " : "ip -6 ";
    // The kernel lists an expired route until it next collects them.
    return Shell(ip + "address show scope global; " + ip +
                 "route show table all | grep -v -e fe80 -e 'expires 0sec' -e 'expires -'");
  }
  static Address SourceToward(const Address& target) {
    const Descriptor unsent(socket(target.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
    sockaddr_storage storage;
    const socklen_t length = target.WithPort(kPort).ToSockaddr(storage);
    EXPECT_EQ(connect(unsent.get(), reinterpret_cast<sockaddr*>(&storage), length), 0);
    return LocalAddress(unsent.get())->WithPort(0);
  }
};
INSTANTIATE_TEST_SUITE_P(, HeldAddressTest, testing::Values(AF_INET, AF_INET6), NameOfFamily);

TEST_P(HeldAddressTest, FindsTheInterfaceOfTheNarrowestNetwork) {
  Shell(std::string("ip link add wide up type veth peer name far; ip address add dev wide ") +
        (ipv4() ? "10.0.0.1/8" : "fd00::1/16 nodad"));
  const NetworkInterface found = Wire();
  EXPECT_EQ(found.name, "wire");
  EXPECT_EQ(found.mac, (MacAddress{2, 0, 0, 0, 0, 1}));
  EXPECT_EQ(found.own, Host(1));
  EXPECT_TRUE(found.has_carrier);
  EXPECT_TRUE(Eventually([] { return Wire().link_local.has_value() != ipv4(); }));
  EXPECT_FALSE(FindInterface(Virtual(), "wide")->has_carrier);
}

TEST_P(HeldAddressTest, FindsTheInterfaceByItsRouteIfItsAddressHasNoPrefix) {
  Shell("ip address flush dev wire scope global; ip address add dev wire " + Host(1).ip() +
        "; ip route add dev wire " + (ipv4() ? "10.2.0.0/24" : "fd00:2::/64"));
  ASSERT_TRUE(Eventually([] { return FindInterface(Virtual(), "").ok(); }));
  ASSERT_EQ(Open().Add(Wire()), absl::OkStatus());
  EXPECT_EQ(Wire().own, Host(1));
  EXPECT_EQ(SourceToward(Virtual()), Host(1));
  EXPECT_EQ(SourceToward(Host(2)), Host(1));
}

TEST_P(HeldAddressTest, ErrorsNameTheRemedy) {
  const Address elsewhere = *Address::FromIp(ipv4() ? "192.0.2.1" : "2001:db8::1", 0);
  Shell("ip link add bare up type veth peer name far");
  for (const char* name : {"", "missing", "a-name-that-is-far-too-long", "lo", "bare"}) {
    EXPECT_THAT(FindInterface(elsewhere, name).status().ToString(),
                testing::HasSubstr("--virtual-ip-interface"))
        << name;
  }
}

TEST_P(HeldAddressTest, IsReachedButIsNeverASource) {
  const std::string before = AddressesAndRoutes();
  HeldAddress held = Open();
  ASSERT_EQ(held.Add(Wire()), absl::OkStatus());
  for (int renewals = 0; renewals < 2; ++renewals) {
    EXPECT_EQ(SourceToward(Virtual()), Host(1));
    EXPECT_EQ(SourceToward(Host(101)), Host(1));
    ASSERT_EQ(held.Renew(Wire()), absl::OkStatus());
  }
  const Descriptor server = ListenOnWildcard();
  EXPECT_TRUE(Dial(Virtual()).valid());
  On(2);
  EXPECT_TRUE(Dial(Virtual()).valid());
  On(1);
  ASSERT_EQ(held.Remove(), absl::OkStatus());
  EXPECT_EQ(AddressesAndRoutes(), before);
  EXPECT_EQ(held.Remove(), absl::OkStatus());
}

TEST_P(HeldAddressTest, AnAddressOutsideTheNetworkIsNoSourceEither) {
  const Address outside = *Address::FromIp(ipv4() ? "192.0.2.1" : "2001:db8::1", 0);
  const std::string before = AddressesAndRoutes();
  HeldAddress held = Open(outside);
  ASSERT_EQ(held.Add(FindInterface(outside, "wire").value()), absl::OkStatus());
  EXPECT_EQ(held.Look()->owner, Owner::kApilb);
  EXPECT_EQ(SourceToward(outside), Host(1));
  ASSERT_EQ(held.Remove(), absl::OkStatus());
  EXPECT_EQ(AddressesAndRoutes(), before);
}

TEST_P(HeldAddressTest, ExpiresWithoutATraceAndIsNotRenewedThen) {
  const std::string before = AddressesAndRoutes();
  ASSERT_EQ(Open().Add(Wire()), absl::OkStatus());
  HeldAddress next_process = Open();
  EXPECT_EQ(next_process.Look()->owner, Owner::kApilb);
  const Time renewed = Clock::now();
  ASSERT_EQ(next_process.Renew(Wire()), absl::OkStatus());
  ASSERT_TRUE(Eventually([&] { return next_process.Look()->owner == Owner::kNobody; }));
  EXPECT_GT(Clock::now() - renewed, std::chrono::milliseconds(2900));
  EXPECT_TRUE(absl::IsNotFound(next_process.Renew(Wire())));
  EXPECT_EQ(AddressesAndRoutes(), before);

  const Descriptor here = ListenOnWildcard();
  On(2);
  ASSERT_EQ(Open().Add(Wire()), absl::OkStatus());
  const Descriptor there = ListenOnWildcard();
  On(1);
  const Descriptor client = Dial(Virtual());
  EXPECT_TRUE(Accept(there).valid());
}

TEST_P(HeldAddressTest, NeverTouchesAnothersAddress) {
  HeldAddress held = Open();
  const NetworkInterface wire = Wire();
  for (const std::string& where : {Network() + " dev wire", std::string(" dev lo")}) {
    Shell("ip address add " + Virtual().ip() + where);
    EXPECT_EQ(held.Look()->owner, Owner::kOther);
    EXPECT_THAT(where, testing::EndsWith(held.Look()->interface));
    EXPECT_TRUE(absl::IsAlreadyExists(held.Add(wire)));
    EXPECT_TRUE(absl::IsAlreadyExists(held.Renew(wire)));
    EXPECT_EQ(held.Remove(), absl::OkStatus());
    EXPECT_THAT(Shell("ip address show to " + Virtual().ip()), testing::HasSubstr("forever"));
    Shell("ip address flush to " + Virtual().ip() + " dev " + held.Look()->interface);
  }
}

TEST_P(HeldAddressTest, AProgramThatReplacesTheAddressGetsAWorkingOne) {
  HeldAddress held = Open();
  ASSERT_EQ(held.Add(Wire()), absl::OkStatus());
  Shell("ip address replace dev wire " + Virtual().ip() + (ipv4() ? "/32" : "/128"));
  EXPECT_TRUE(held.TakeNews());
  EXPECT_EQ(held.Look()->owner, Owner::kOther);
  ASSERT_EQ(held.Remove(), absl::OkStatus());
  const std::string left = Shell("ip address show to " + Virtual().ip());
  EXPECT_THAT(left, testing::HasSubstr("forever"));
  EXPECT_THAT(left, testing::Not(testing::HasSubstr("metric")));
  const Descriptor server = ListenOnWildcard();
  On(2);
  EXPECT_TRUE(Dial(Virtual()).valid());
}

TEST_P(HeldAddressTest, FollowsTheMachinesOwnAddress) {
  Shell("echo 1 >/proc/sys/net/ipv4/conf/wire/promote_secondaries");
  HeldAddress held = Open();
  ASSERT_EQ(held.Add(Wire()), absl::OkStatus());
  Shell("ip address del dev wire " + Host(1).ip() + (ipv4() ? "/24" : "/64") +
        "; ip address add dev wire " + Host(7).ip() + Network());
  EXPECT_TRUE(held.TakeNews());
  ASSERT_EQ(held.Renew(Wire()), absl::OkStatus());
  EXPECT_EQ(SourceToward(Host(2)), Host(7));
  EXPECT_EQ(SourceToward(Virtual()), Host(7));
}

TEST_P(HeldAddressTest, DeletionAndCarrierAreNewsButRenewalIsNot) {
  HeldAddress held = Open();
  const NetworkInterface wire = Wire();
  ASSERT_EQ(held.Add(wire), absl::OkStatus());
  EXPECT_TRUE(Eventually([&] { return held.Renew(wire).ok() && !held.TakeNews(); }));
  Shell("ip address flush dev wire to " + Virtual().ip());
  EXPECT_TRUE(held.TakeNews());
  EXPECT_EQ(held.Look()->owner, Owner::kNobody);
  On(0);
  Shell("ip link set port1 down");
  On(1);
  EXPECT_FALSE(Wire().has_carrier);
  EXPECT_TRUE(Eventually([&] { return held.TakeNews(); }));
}

}  // namespace
}  // namespace apilb
