#include "tests/simulation/world.h"

#include "dataplane/wire/client_hello.h"
#include "tests/fake/fake_process.h"
#include "tests/fake/streams.h"

namespace apilb {

World::World(FakeNetwork& network, const Scenario& scenario)
    : network_(network), dice_(network.dice()), scenario_(scenario) {
  for (size_t index = 0; index < scenario.servers; ++index) {
    servers.push_back({.address = FakeAddress(6443 + index)});
    SetCondition(index, Condition::kWell);
    if (scenario.rates.server_changes > 0 && dice_.Percent(50)) ChangeServer();
  }
  while (clients.size() < scenario.clients) AddClient();
}

void World::AddClient() {
  Talker& client = clients.emplace_back();
  client.name = absl::StrCat("client ", clients.size());
  client.script = Noise(dice_.Size(scenario_.longest_stream), dice_.Roll());
  client.fin_follows = dice_.Percent(50);
  if (dice_.Percent(70)) {
    const bool near_limit = scenario_.longest_stream > kMaxClientHello && dice_.Percent(10);
    const size_t body = near_limit ? dice_.Between(16'370, 16'390) : 40 + dice_.Size(400);
    const size_t record = near_limit || dice_.Percent(70) ? 16'384 : 2 + dice_.Size(200);
    const std::string hello = MakeClientHello(body, dice_.Roll(), record);
    client.script.insert(0, hello);
    client.hello_size = hello.size() <= kMaxClientHello ? hello.size() : 0;
    // Some send early data.
    client.opening = dice_.Percent(75) ? hello.size() : client.script.size();
  } else if (dice_.Percent(90)) {
    // The first byte tells who sent it.
    client.script[0] = static_cast<char>('@' + clients.size());
    client.opening = client.script.size();
  } else {
    client.script.clear();
  }
  client.sends_fin = client.script.empty() || dice_.Percent(90);
}

void World::Stir() {
  const size_t roll = dice_.Below(100);
  if (roll < 40) {
    if (Talker* client = AnyOpen(clients)) client->Act(dice_);
  } else if (roll < 75) {
    Talker* session = AnyOpen(sessions);
    if (session != nullptr && !servers[session->server].silent()) session->Act(dice_);
  } else if (roll < 85) {
    const size_t server = dice_.Below(servers.size());
    if (!servers[server].silent()) AcceptSessions(server);
  } else if (dice_.Below(scenario_.steps) < 15 * clients.size()) {
    ConnectClient();
  } else {
    network_.DeliverSome();
  }
}

void World::ConnectClient() {
  if (connected_ == clients.size()) return;
  Talker& client = clients[connected_++];
  network_.Trace(client.name, " connects, to say ", client.script.size(), " bytes, ",
                 client.opening, " unprompted, ", client.hello_size, " of ClientHello");
  client.socket = &network_.Connect(FrontendAddress(dice_.Below(scenario_.frontends)));
  if (dice_.Percent(50)) client.Act(dice_);
}

void World::AcceptSessions(size_t server) {
  while (FakeSocket* socket = network_.Accept(servers[server].address)) {
    Talker& session = sessions.emplace_back();
    session.name = absl::StrCat("session ", sessions.size(), " on server ", server);
    network_.Trace(session.name, " begins");
    session.socket = socket;
    session.server = server;
    session.script = Noise(dice_.Size(scenario_.longest_stream), dice_.Roll());
    Require(sessions.size() < 256, "each client tries each backend at most once");
    session.script[0] = static_cast<char>(sessions.size());
    session.opening = dice_.Percent(10) ? session.script.size() : 0;
    // One that speaks first cannot be given the rest of what another has begun to hear.
    if (session.opening > 0) servers[server].Trouble(network_.now());
    session.fin_follows = dice_.Percent(50);
    if (servers[server].condition == Condition::kRejecting) {
      session.script = MakeAlert(sessions.size());
      session.opening = 0;
      servers[server].Trouble(network_.now());
    }
    if (servers[server].condition == Condition::kResetting) Break(session);
  }
}

void World::BreakClient() {
  Talker* client = AnyOpen(clients);
  if (client == nullptr) return;
  const bool vanishes = client->relay_end() != nullptr && dice_.Percent(10);
  network_.Trace(client->name, vanishes ? " vanishes" : " breaks");
  if (vanishes) client->socket->Sever(true);
  client->Break(dice_);
}

void World::BreakSession() {
  Talker* session = AnyOpen(sessions);
  if (session != nullptr && !servers[session->server].silent()) Break(*session);
}

void World::Break(Talker& session) {
  network_.Trace(session.name, " breaks");
  servers[session.server].Trouble(network_.now());
  session.Break(dice_);
}

void World::ToggleStall() {
  Talker* talker = AnyOpen(dice_.Percent(50) ? clients : sessions);
  if (talker == nullptr) return;
  talker->stalled = !talker->stalled;
  network_.Trace(talker->name, talker->stalled ? " stalls" : " reads again");
}

void World::ChangeServer() {
  const size_t server = dice_.Below(servers.size());
  const auto any = static_cast<Condition>(dice_.Below(static_cast<int>(Condition::kVanished) + 1));
  // These two take seconds to have an effect, which most runs would not see otherwise.
  const Condition slow = dice_.OneOf({Condition::kWithoutEtcd, Condition::kFrozen});
  SetCondition(server, dice_.OneOf({Condition::kWell, slow, any, any}));
}

void World::SetCondition(size_t index, Condition condition) {
  constexpr auto kNames =
      std::to_array({"well", "slow to connect", "without etcd", "stopping", "resetting",
                     "rejecting", "frozen", "killed", "unrouted", "vanished"});
  network_.Trace("server ", index, " is ", kNames[static_cast<size_t>(condition)]);
  FakeServer& server = servers[index];
  const bool was_silent = server.silent();
  const bool cut_off = condition >= Condition::kKilled;
  if (cut_off) AcceptSessions(index);
  server.condition = condition;
  if (!was_silent || !server.silent()) server.since = network_.now();
  server.troubled_at = cut_off ? kNever : std::min(server.troubled_at, network_.now());

  const size_t delay = condition == Condition::kSlowToConnect ? dice_.Size(3000) : 0;
  network_.SetConnectDelay(server.address, std::chrono::milliseconds(delay));
  network_.SetReach(server.address, condition == Condition::kKilled     ? Reach::kRefused
                                    : condition == Condition::kUnrouted ? Reach::kNoRoute
                                    : condition == Condition::kVanished ? Reach::kBlackHole
                                                                        : Reach::kListening);
  for (Talker& session : sessions) {
    if (session.server != index || !cut_off) continue;
    session.broke = true;
    if (condition == Condition::kKilled && !session.socket->closed()) session.socket->Close();
  }
}

void World::Heal() {
  for (size_t index = 0; index < servers.size(); ++index) SetCondition(index, Condition::kWell);
  while (connected_ < clients.size()) ConnectClient();
}

bool World::Hurry() {
  for (size_t index = 0; index < servers.size(); ++index) AcceptSessions(index);
  bool acted = false;
  // Two that each wait for the other would never end.
  for (Talker& client : clients) {
    client.fin_follows |= client.script.empty();
    acted |= client.Hurry();
  }
  for (Talker& session : sessions) {
    session.fin_follows = true;
    acted |= session.Hurry();
  }
  return acted;
}

Talker* World::AnyOpen(std::deque<Talker>& talkers) {
  if (talkers.empty()) return nullptr;
  const size_t first = dice_.Below(talkers.size());
  for (size_t i = 0; i < talkers.size(); ++i) {
    Talker& talker = talkers[(first + i) % talkers.size()];
    if (talker.socket != nullptr && !talker.socket->closed()) return &talker;
  }
  return nullptr;
}

}  // namespace apilb
