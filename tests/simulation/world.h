#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "tests/fake/fake_network.h"
#include "tests/simulation/scenario.h"
#include "tests/simulation/talker.h"

namespace apilb {

enum class Condition : uint8_t {
  kWell,
  kSlowToConnect,
  kWithoutEtcd,
  kStopping,
  kResetting,  // It accepts and then breaks, while its probes pass.
  kRejecting,  // It answers with an alert, while its probes pass.
  kFrozen,     // Only its kernel works.
  kKilled,
  kUnrouted,
  kVanished,
};

// The apiserver at one address, as it really is.
struct FakeServer {
  Address address;
  Condition condition = Condition::kWell;
  Time since = kLongAgo;  // When the condition began.
  // When it last gave the relay a reason to give up an attempt on it. kNever while it goes on.
  Time troubled_at = kLongAgo;

  bool silent() const { return condition >= Condition::kFrozen && condition != Condition::kKilled; }
  void Trouble(Time now) { troubled_at = std::max(troubled_at, now); }
};

// The clients and servers around the relay, and what befalls them.
class World {
 public:
  World(FakeNetwork& network, const Scenario& scenario);

  static Address FrontendAddress(size_t index) { return FakeAddress(443 + index); }

  // Something small and ordinary happens.
  void Stir();
  void BreakClient();
  void BreakSession();
  void ToggleStall();
  void ChangeServer();

  // Ends every fault but that of clients which have vanished, and connects the remaining clients.
  void Heal();
  // Everybody does all that they can. Returns whether anybody did anything.
  bool Hurry();

  std::vector<FakeServer> servers;
  std::deque<Talker> clients;
  std::deque<Talker> sessions;

 private:
  void AddClient();
  void ConnectClient();
  void AcceptSessions(size_t server);
  void SetCondition(size_t index, Condition condition);
  void Break(Talker& session);
  Talker* AnyOpen(std::deque<Talker>& talkers);

  FakeNetwork& network_;
  Dice& dice_;
  const Scenario& scenario_;
  size_t connected_ = 0;
};

}  // namespace apilb
