#include "control/virtual_ip/port_steering.h"

#include <fcntl.h>

#include <memory>
#include <string>

#include "control/listen/steered_ports.h"
#include "dataplane/kernel/listen.h"
#include "gmock/gmock.h"
#include "tests/control/virtual_ip/machines.h"

namespace apilb {
namespace {

class PortSteeringTest : public MachinesTest {
 protected:
  void SetUp() override {
    MachinesTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    Shell("ip address add dev wire " + Virtual().ip() + (ipv4() ? "" : " nodad"));
    listener_ = ListenForSteering(Virtual()).value();
    steering_ = Open();
  }

  std::unique_ptr<PortSteering> Open() {
    return PortSteering::Open(Virtual(), listener_.get()).value();
  }
  // Whether a client on another machine reaches `listener`.
  bool Reaches(const Descriptor& listener, const Address& address = Virtual()) {
    On(2);
    const Descriptor client = Dial(address);
    On(1);
    const Descriptor accepted = Accept(listener);
    return accepted.valid() && *LocalAddress(accepted.get()) == address;
  }
  static bool GuardIsArmed() {
    return Shell("nft list ruleset").find("expires") != std::string::npos;
  }

  Descriptor listener_;
  std::unique_ptr<PortSteering> steering_;
};
INSTANTIATE_TEST_SUITE_P(, PortSteeringTest, testing::Values(AF_INET, AF_INET6), NameOfFamily);

TEST_P(PortSteeringTest, TakesOnlyItsAddressAndOnlyWhileAsked) {
  const Descriptor apiserver = ListenOnWildcard();
  EXPECT_TRUE(Reaches(apiserver));
  ASSERT_EQ(steering_->Take(), absl::OkStatus());
  ASSERT_EQ(steering_->Take(), absl::OkStatus());
  ASSERT_TRUE(Eventually(GuardIsArmed)) << steering_->guard_status();
  EXPECT_TRUE(Reaches(listener_));
  EXPECT_TRUE(Reaches(apiserver, Host(1, kPort)));
  EXPECT_FALSE(Dial(Virtual().WithPort(kPort + 1)).valid());
  const Descriptor local_client = Dial(Virtual());
  EXPECT_TRUE(Accept(listener_).valid());

  steering_->Leave();
  EXPECT_TRUE(Eventually([] { return Shell("nft list ruleset").empty(); }));
  EXPECT_TRUE(Reaches(apiserver));
}

TEST_P(PortSteeringTest, TheApiserverStartsWhileClientsAreConnected) {
  ASSERT_EQ(steering_->Take(), absl::OkStatus());
  const Descriptor client = Dial(Virtual());
  const Descriptor accepted = Accept(listener_);
  ASSERT_TRUE(accepted.valid());
  const Descriptor apiserver = ListenOnWildcard();
  EXPECT_TRUE(Reaches(apiserver, Host(1, kPort)));
  EXPECT_TRUE(Reaches(listener_));
}

TEST_P(PortSteeringTest, AnInheritedLinkSteersUntilTheNextHasTaken) {
  const Descriptor apiserver = ListenOnWildcard();
  ASSERT_EQ(steering_->Take(), absl::OkStatus());
  Descriptor inherited(fcntl(steering_->link(), F_DUPFD_CLOEXEC, 0));
  steering_.reset();
  EXPECT_TRUE(Reaches(listener_));
  steering_ = Open();
  EXPECT_TRUE(Reaches(listener_));
  ASSERT_EQ(steering_->Take(), absl::OkStatus());
  EXPECT_TRUE(Reaches(listener_));
  inherited = {};
  EXPECT_TRUE(Reaches(listener_));
}

TEST_P(PortSteeringTest, TheApiserverGetsNoClientOfAKilledApilbWhileItsAddressMayLive) {
  const Descriptor apiserver = ListenOnWildcard();
  ASSERT_EQ(steering_->Take(), absl::OkStatus());
  ASSERT_TRUE(Eventually(GuardIsArmed));
  const Time renewed = Clock::now();
  steering_->Renew();
  listener_ = {};  // This empties the socket map, and leaves the guard as a kill does.
  EXPECT_FALSE(Dial(Virtual()).valid());
  EXPECT_TRUE(Reaches(apiserver, Host(1, kPort)));
  On(2);
  EXPECT_TRUE(Eventually([] { return Dial(Virtual()).valid(); }));
  EXPECT_GT(Clock::now() - renewed, std::chrono::milliseconds(3400));
  On(1);
}

}  // namespace
}  // namespace apilb
