#include "tests/simulation/scenario.h"

namespace apilb {
namespace {

Faults ChooseFaults(Dice& dice) {
  const auto percent = [&] { return dice.OneOf({0, 0, 5, 30, 80}); };
  Faults faults = {.lag = percent(),
                   .short_io = percent(),
                   .spurious = percent() / 2,
                   .late_cancel = percent(),
                   .late_close = percent(),
                   .eager = percent() / 2,
                   .no_buffers = percent() / 2,
                   .no_pipe = percent(),
                   .lasting = dice.Percent(50) ? 100 : percent(),
                   .accept_ends = percent() / 4,
                   .slow_connect = percent(),
                   .send_capacity = 3 + dice.Size(30'000),
                   .receive_capacity = 3 + dice.Size(30'000),
                   .buffer_size = 3 + dice.Size(16'000),
                   .burst = dice.Size(64),
                   .completion_queue = dice.Size(256)};
  if (dice.Percent(15)) faults.accept_queue = dice.Size(4);
  if (dice.Percent(15)) faults.descriptors = dice.Between(5, 24);
  if (dice.Percent(5)) faults.no_ports = 30;
  return faults;
}

}  // namespace

Scenario::Scenario(Dice& dice) : faults(ChooseFaults(dice)) {
  using std::chrono::milliseconds;
  frontends = dice.Between(1, 2);
  servers = dice.Between(1, 4);
  clients = dice.Size(20);
  steps = static_cast<int>(dice.Between(100, 1500));
  // Enough to fill every buffer on the way, but not so much that tiny ones make the run long.
  const size_t narrowest =
      std::min({faults.send_capacity, faults.receive_capacity, 4 * faults.buffer_size});
  longest_stream = std::min<size_t>(100 * narrowest, 100'000);

  relay.log_connections = true;
  if (dice.Percent(15)) relay.max_connections = dice.Size(8);
  if (dice.Percent(20)) relay.connect_timeout = milliseconds(dice.Size(4000));
  if (dice.Percent(15)) relay.idle_timeout = milliseconds(100 + dice.Size(20'000));
  routed = dice.Percent(20);
  relay.hello_timeout = milliseconds(dice.OneOf({500, 10'000}));
  if (dice.Percent(5)) pool_limit = dice.Size(8);
  Reconfigure(dice);

  check.rise = static_cast<int>(dice.Between(1, 3));
  check.fall = static_cast<int>(dice.Between(1, 3));
  check.evict_after = milliseconds(dice.OneOf({0, 1000, 4000, 4000}));
  check.evict_unready_after = milliseconds(dice.OneOf({0, 1000, 1000, 30'000}));
  balancing.balance = dice.OneOf({Balance::kLeastConnections, Balance::kRoundRobin});
  balancing.slow_start = milliseconds(dice.OneOf({0, 10'000}));
  if (dice.Percent(10)) balancing.max_connections = dice.Size(4);

  const auto rate = [&](size_t most) { return dice.Percent(50) ? dice.Size(most) : 0; };
  rates = {.client_breaks = rate(16),
           .session_breaks = rate(40),
           .stalls = rate(30),
           .server_changes = rate(30),
           .membership_changes = rate(16),
           .cuts = rate(6),
           .handovers = rate(60),
           .pauses = rate(6),
           .waits = dice.Size(60)};
}

void Scenario::Reconfigure(Dice& dice) {
  relay.workers = static_cast<int>(dice.Between(1, kMaxSimulatedWorkers));
  relay.fast_paths.splice = dice.Percent(75);
  relay.bulk_threshold = dice.Size(2 * std::min(faults.buffer_size, faults.receive_capacity));
  relay.bulk_chunk = longest_stream / 100 + dice.Size(30'000);
  relay.fast_paths.gather = dice.Percent(90);
  relay.gather_after = dice.Size(longest_stream / 8 + 1);
  relay.max_pipes = dice.OneOf({0, 1, 2, 16});
}

}  // namespace apilb
