#include "tests/simulation/simulation.h"

#include <numeric>
#include <utility>

namespace apilb {
namespace {

// TCP gives up on a vanished peer after 15 minutes.
constexpr auto kLongestEnd = std::chrono::minutes(20);

}  // namespace

Simulation::Simulation(uint64_t seed, bool trace, Tally& tally)
    : tally_(tally),
      network_(seed),
      dice_(network_.dice()),
      scenario_(dice_),
      process_(network_),
      entries_(scenario_.servers),
      listed_since_(scenario_.servers, kNever),
      probe_at_(network_.now() + std::chrono::milliseconds(dice_.Below(1000))) {
  routes_.Publish({.unmatched = &published_, .frontends = scenario_.routed ? 1U : 0U});
  published_.set_limit(scenario_.pool_limit);
  network_.set_tracing(trace);
  network_.faults() = scenario_.faults;
  audit_.emplace(network_, scenario_, world_.emplace(network_, scenario_));
  for (size_t index = 0; index < scenario_.frontends; ++index) {
    frontends_.emplace_back(absl::StrCat(index), published_, Scenario::kMaxSimulatedWorkers,
                            FrontendTotals(), FrontendRouting{&routes_, 1U << index});
    listeners_.push_back({process_.Listen(World::FrontendAddress(index)), &frontends_.back()});
  }
  for (size_t index = 0; index < entries_.size(); ++index) List(index);
  network_.AdvanceTo(network_.now() + std::chrono::milliseconds(1));
  StartPlane({});
}

void Simulation::Run() {
  for (int step = 0; step < scenario_.steps; ++step) {
    Step();
    Review();
  }
  if (dice_.Percent(5)) {
    network_.Trace("apilb stops");
    plane_.reset();
  } else {
    Finish();
  }
  CheckCounters();
}

void Simulation::Step() {
  const Scenario::Rates& rates = scenario_.rates;
  size_t roll = dice_.Below(1000);
  const auto happens = [&](size_t rate) { return std::exchange(roll, roll - rate) < rate; };
  const auto up_to = [&](size_t most) { return std::chrono::milliseconds(dice_.Size(most)); };
  if (happens(rates.client_breaks)) return world_->BreakClient();
  if (happens(rates.session_breaks)) return world_->BreakSession();
  if (happens(rates.stalls)) return world_->ToggleStall();
  if (happens(rates.server_changes)) return world_->ChangeServer();
  if (happens(rates.membership_changes)) return ChangeMembership();
  if (happens(rates.handovers)) return HandOver();
  if (happens(rates.pauses)) return Pause(up_to(5000));
  if (happens(rates.waits)) return Wait(up_to(dice_.Percent(10) ? 70'000 : 4000));
  if (happens(rates.cuts)) {
    return Cut(
        dice_.Below(entries_.size()), dice_.Size(8),
        dice_.OneOf({CloseReason::kDrained, CloseReason::kRebalanced, CloseReason::kAddressMoved}));
  }
  if (happens(10)) return Wait({});
  if (happens(50)) return Pause(std::chrono::microseconds(dice_.Size(5000)));
  if (dice_.Percent(30) && plane_->TurnOne()) return;
  world_->Stir();
}

void Simulation::StartPlane(std::vector<ConnectionRecord> records) {
  const RelayOptions& relay = scenario_.relay;
  network_.Trace(relay.workers, " workers start; bulk from ", relay.bulk_threshold,
                 " in chunks of ", relay.bulk_chunk,
                 "; pipes: ", relay.fast_paths.splice ? relay.max_pipes : 0);
  plane_.emplace(process_, relay, [this] { world_->Stir(); });
  Publish();
  plane_->Serve(listeners_, std::move(records));
}

void Simulation::Wait(Duration span) {
  const Time end = network_.now() + span;
  while (probe_at_ <= end) {
    plane_->RunUntil(probe_at_);
    Review();
    Probe();
  }
  plane_->RunUntil(end);
  // A streaming flow may leave bytes unread for the length of one rest.
  for (uint64_t moved = UINT64_MAX; std::exchange(moved, network_.moved()) != network_.moved();) {
    plane_->RunUntil(network_.now() + Gathering::kLongestRest);
  }
  Review();
  audit_->CheckStillness();
}

// Time passes and nobody gets a turn.
void Simulation::Pause(Duration span) {
  network_.AdvanceTo(network_.now() + span);
  probe_at_ = std::max(probe_at_, network_.now());
}

void Simulation::HandOver() {
  network_.Trace("a handover begins");
  std::vector<ConnectionRecord> records = plane_->Quiesce();
  Review();
  plane_.reset();
  Require(process_.open_pipe_ends() == 0, "no pipe outlives its worker");
  for (const Entry& entry : entries_) {
    Require(!entry.backend || entry.backend->connections() == 0, "Quiesce releases every backend");
  }
  tally_.handed_over += records.size();
  for (size_t count = dice_.Below(10); count > 0; --count) world_->Stir();
  Pause(std::chrono::milliseconds(dice_.Size(100)));
  scenario_.Reconfigure(dice_);
  StartPlane(std::move(records));
}

void Simulation::List(size_t index) {
  Entry& entry = entries_[index];
  if (!entry.backend) {
    entry = {.backend = std::make_unique<Backend>(world_->servers[index].address,
                                                  Scenario::kMaxSimulatedWorkers),
             .health = Health(network_.now())};
  }
  entry.attributes.priority = dice_.OneOf({0, 0, 0, 1});
  entry.attributes.weight = dice_.OneOf({1, 1, 3});
  listed_since_[index] = std::min(listed_since_[index], network_.now());
}

void Simulation::ChangeMembership() {
  const size_t index = dice_.Below(entries_.size());
  const bool lists = dice_.Percent(60);
  network_.Trace("server ", index, lists ? " is added" : " is removed");
  if (lists) {
    List(index);
  } else {
    listed_since_[index] = kNever;
  }
  Publish();
  Entry& entry = entries_[index];
  if (lists || !entry.backend) return;
  if (dice_.Percent(30)) {
    Cut(index, SIZE_MAX, CloseReason::kRemoved);
    Require(entry.backend->connections() == 0, "a cut of all leaves none");
  }
  if (entry.backend->connections() == 0) Retire(entry);
}

void Simulation::Publish() {
  BackendSet set = scenario_.balancing;
  for (size_t index = 0; index < entries_.size(); ++index) {
    if (listed_since_[index] == kNever) continue;
    const Entry& entry = entries_[index];
    set.members.push_back(
        {entry.backend.get(), entry.health.rank(), entry.attributes, entry.health.recovered_at()});
  }
  published_.Publish(std::move(set));
}

void Simulation::Cut(size_t index, size_t count, CloseReason reason) {
  const Backend* backend = entries_[index].backend.get();
  if (backend == nullptr) return;
  network_.Trace("server ", index, " is cut: ", std::string(Name(reason)));
  world_->servers[index].Trouble(network_.now());
  Require(plane_->Cut(*backend, count, reason) <= count, "a cut takes no more than it is told to");
  Review(Audit::OrderedCut{backend->address(), reason});
}

void Simulation::Retire(Entry& entry) {
  Require(entry.backend->connections() == 0, "every backend's count comes back");
  const BackendTotals totals = entry.backend->totals();
  backend_bytes_ += totals.bytes_to_backend + totals.bytes_to_client;
  for (size_t i = 0; i < totals.failovers.values.size(); ++i)
    tally_.failovers[i] += totals.failovers.values[i];
  entry.backend.reset();
}

void Simulation::Review(const std::optional<Audit::OrderedCut>& order) {
  for (const ClosedConnection& closed : plane_->TakeClosed()) {
    audit_->CheckClose(closed, order, listed_since_);
  }
  const uint32_t limit = scenario_.balancing.max_connections;
  for (const Entry& entry : entries_) {
    Require(limit == 0 || !entry.backend || entry.backend->connections() <= limit,
            "--backend-max-connections holds");
  }
  uint32_t open = 0;
  for (const Frontend& frontend : frontends_) open += frontend.connections();
  Require(open <= scenario_.relay.max_connections, "--max-connections holds");
  Require(published_.silent() <= published_.connections(), "only open connections count as silent");
  Require(published_.connections() <= scenario_.pool_limit, "the pool's limit holds");
}

void Simulation::Finish() {
  network_.Trace("all faults end");
  world_->Heal();
  const Time deadline = network_.now() + kLongestEnd;
  const auto is_over = [](const Talker& client) {
    return client.relay_end() != nullptr ? client.relay_end()->closed() : client.socket->closed();
  };
  for (Duration span = std::chrono::milliseconds(100);; span *= 2) {
    do {
      Wait({});
    } while (world_->Hurry());
    if (std::all_of(world_->clients.begin(), world_->clients.end(), is_over)) break;
    Require(network_.now() < deadline, "every connection ends");
    Wait(std::min<Duration>(span, std::chrono::minutes(1)));
    span = std::min<Duration>(span, std::chrono::minutes(1));
  }
  Wait(std::chrono::seconds(5));
  world_->Hurry();
  Require(plane_->HoldsNothing(), "every slot, pipe and request comes back");

  size_t shed = 0;
  for (const Frontend& frontend : frontends_) {
    const FrontendTotals totals = frontend.totals();
    shed += std::accumulate(totals.closes.values.begin(), totals.closes.values.end(), 0UL) -
            totals.events[FrontendEvent::kAdmit];
  }
  audit_->CheckEnd(shed);
}

void Simulation::CheckCounters() {
  Require(process_.open_sockets() == 0, "every socket is closed");
  Require(process_.open_pipe_ends() == 0, "every pipe is closed");
  Require(published_.connections() == 0, "the pool's count comes back");
  uint64_t bytes = 0;
  uint64_t to_clients = 0;
  for (const Frontend& frontend : frontends_) {
    Require(frontend.connections() == 0, "every frontend's count comes back");
    const FrontendTotals totals = frontend.totals();
    bytes += totals.bytes_to_backend + totals.bytes_to_client;
    to_clients += totals.bytes_to_client;
    for (size_t i = 0; i < totals.closes.values.size(); ++i)
      tally_.closes[i] += totals.closes.values[i];
  }
  for (const Talker& client : world_->clients) {
    if (client.relay_end() != nullptr) to_clients -= client.relay_end()->written();
  }
  Require(to_clients == 0, "frontends count the bytes that clients were given");
  for (Entry& entry : entries_) {
    if (entry.backend) Retire(entry);
  }
  Require(bytes == backend_bytes_, "frontends and backends count the same bytes");
  tally_.bytes += bytes;
}

}  // namespace apilb
