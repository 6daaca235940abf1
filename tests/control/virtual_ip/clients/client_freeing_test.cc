// Two instances on real machines, whose messages the test carries.
#include "control/virtual_ip/clients/client_freeing.h"

#include <poll.h>

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "control/virtual_ip/held_address.h"
#include "dataplane/kernel/listen.h"
#include "gmock/gmock.h"
#include "tests/control/virtual_ip/machines.h"

namespace apilb {
namespace {

class ClientFreeingTest : public MachinesTest {
 protected:
  struct Instance {
    std::shared_ptr<NewClients> new_clients;
    std::optional<ClientFreeing> freeing;
    Descriptor listener;
  };

  void SetUp() override {
    MachinesTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    Start(1);
    Start(2);
    Take(1);
  }

  void Start(int machine) {
    On(machine);
    Instance& instance = instances_[machine];
    instance = {};
    instance.listener = ListenOnWildcard();
    instance.new_clients = NewClients::Open({Virtual()}).value();
    const auto send = [this, machine](const Address&, std::string_view bytes) {
      std::optional<ClientFreeing>& peer = instances_[3 - machine].freeing;
      if (peer) peer->OnMessage(Host(machine), bytes, now_);
    };
    instance.freeing = ClientFreeing::Open({Virtual()}, instance.new_clients, send).value();
    instance.freeing->SetPeers({Host(3 - machine)});
  }
  void Take(int machine) {
    On(3);
    Shell("ip neighbour flush to " + Virtual().ip());  // As the announcement would see to.
    On(machine);
    ASSERT_EQ(HeldAddress::Open(Virtual())->Add(*FindInterface(Virtual(), "")), absl::OkStatus());
    instances_[machine].freeing->OnTaken(now_);
    Advance(machine);
  }
  void Expire(int machine) {
    On(machine);
    ASSERT_EQ(HeldAddress::Open(Virtual())->Remove(), absl::OkStatus());
  }
  void Advance(int machine, Duration span = {}) {
    On(machine);
    now_ += span;
    while (instances_[machine].freeing->Advance(now_) <= now_) {
    }
  }
  // Connects from `machine` to `holder`, whose worker reports the client if `is_told`.
  Descriptor Connect(int machine, int holder, bool is_told = true) {
    On(machine);
    Descriptor client = Dial(Virtual());
    accepted_.push_back(Accept(instances_[holder].listener));
    EXPECT_TRUE(accepted_.back().valid());
    if (is_told) instances_[holder].new_clients->OnAccept(accepted_.back().get());
    return client;
  }
  bool IsAwake(int machine) {
    pollfd wake{.fd = instances_[machine].freeing->wake_socket(), .events = POLLIN};
    return poll(&wake, 1, 0) == 1;
  }

  static constexpr Duration kPatience = std::chrono::seconds(2);
  Time now_{};
  std::array<Instance, 3> instances_;
  std::vector<Descriptor> accepted_;
};
INSTANTIATE_TEST_SUITE_P(, ClientFreeingTest, testing::Values(AF_INET, AF_INET6), NameOfFamily);

TEST_P(ClientFreeingTest, TheNextHolderResetsClientsOnEveryMachine) {
  std::vector<Descriptor> clients;
  for (int machine = 1; machine <= 3; ++machine) {
    clients.push_back(Connect(machine, 1));
    EXPECT_TRUE(IsAwake(1));
    Advance(1);
    EXPECT_FALSE(IsAwake(1));
  }
  Expire(1);
  Take(2);
  for (const Descriptor& client : clients) EXPECT_TRUE(IsReset(client, kPatience));
}

TEST_P(ClientFreeingTest, APeerThatRestartsAsksForACensus) {
  const Descriptor client = Connect(3, 1, /*is_told=*/false);
  Start(2);
  Advance(1, std::chrono::milliseconds(200));
  Expire(1);
  Take(2);
  EXPECT_TRUE(IsReset(client, kPatience));
}

TEST_P(ClientFreeingTest, TheCensusHasOnlyTheVirtualAddressesClients) {
  const Descriptor to_the_machine_itself = Dial(Host(1, kPort));
  std::vector<Descriptor> clients;
  std::vector<VirtualClient> expected;
  for (int i = 0; i < 300; ++i) {
    clients.push_back(Connect(3, 1));
    expected.push_back({*LocalAddress(clients.back().get()), kPort});
  }
  On(1);
  ClientCensus census({Virtual()}, 1000);
  while (!census.Continue().value()) {
  }
  EXPECT_THAT(census.TakeClients(), testing::UnorderedElementsAreArray(expected));
}

TEST_P(ClientFreeingTest, AFormerHolderResetsTheClientsOfWhichNobodyWasTold) {
  const Descriptor local = Connect(1, 1, /*is_told=*/false);
  const Descriptor remote = Connect(3, 1, /*is_told=*/false);
  Expire(1);
  Take(2);
  EXPECT_FALSE(IsReset(remote, std::chrono::milliseconds(50)));
  On(1);
  instances_[1].freeing->OnLost(ClientsLeftOn({Virtual()}));
  instances_[1].freeing->OnHeldElsewhere(now_);
  Advance(1);
  EXPECT_TRUE(IsReset(local, kPatience));
  EXPECT_TRUE(IsReset(remote, kPatience));
}

TEST_P(ClientFreeingTest, AProdDoesNotHarmAConnectionOfThePresentHolder) {
  const Descriptor client = Connect(3, 1);
  Advance(1);
  instances_[2].freeing->OnTaken(now_);
  Advance(2);
  EXPECT_FALSE(IsReset(client, std::chrono::milliseconds(100)));
  ASSERT_EQ(write(client.get(), "x", 1), 1);
  char byte = 0;
  EXPECT_EQ(read(accepted_.back().get(), &byte, 1), 1);
}

TEST_P(ClientFreeingTest, OnlyAdmittedPeersAreHeard) {
  instances_[2].freeing->SetPeers({});
  const Descriptor client = Connect(3, 1);
  Advance(1);
  Expire(1);
  Take(2);
  EXPECT_FALSE(IsReset(client, std::chrono::milliseconds(100)));
}

}  // namespace
}  // namespace apilb
