// What it costs a worker to choose a backend, and to read the set while it is being replaced.

#include <benchmark/benchmark.h>

#include <atomic>
#include <deque>
#include <thread>

#include "dataplane/connection/picker.h"
#include "dataplane/shared/shared_pool.h"

namespace apilb {
namespace {

// A set and its backends, which have uneven weights and loads.
struct Cluster {
  Cluster(int64_t size, Balance balance) {
    set.balance = balance;
    for (int i = 0; i < size; ++i) {
      Backend& backend = backends.emplace_back(Address().WithPort(6443 + i), 1);
      for (int held = 0; held < i % 7; ++held) backend.Hold();
      set.members.push_back({.backend = &backend, .attributes = {1U + i % 3}});
    }
  }

  std::deque<Backend> backends;
  BackendSet set;
};

void PickFrom(benchmark::State& state, const BackendSet& set, Time now) {
  std::atomic<uint64_t> turn = 0;
  Picker picker(1);
  while (state.KeepRunning()) benchmark::DoNotOptimize(picker.Pick(set, turn, {}, now));
}

void Pick(benchmark::State& state, Balance balance) {
  PickFrom(state, Cluster(state.range(0), balance).set, Clock::now());
}
BENCHMARK_CAPTURE(Pick, least_conn, Balance::kLeastConnections)->Arg(3)->Arg(16)->Arg(kMaxBackends);
BENCHMARK_CAPTURE(Pick, round_robin, Balance::kRoundRobin)->Arg(3)->Arg(16)->Arg(kMaxBackends);

void PickDuringSlowStart(benchmark::State& state) {
  const Time now = Clock::now();
  Cluster cluster(state.range(0), Balance::kLeastConnections);
  cluster.set.slow_start = std::chrono::seconds(10);
  cluster.set.members.front().recovered_at = now - std::chrono::seconds(3);
  PickFrom(state, cluster.set, now);
}
BENCHMARK(PickDuringSlowStart)->Arg(3)->Arg(kMaxBackends);

// The argument is the writer's rest between updates, in microseconds.
void ReadSetDuringUpdates(benchmark::State& state) {
  const std::chrono::microseconds rest(state.range(0));
  const Cluster cluster(3, Balance::kLeastConnections);
  SharedPool published(1);
  std::atomic<bool> done = false;
  double updates = 0;
  std::thread writer([&] {
    for (; !done; ++updates) {
      published.Publish(cluster.set);
      std::this_thread::sleep_for(rest);
    }
  });
  while (state.KeepRunning()) {
    const SharedPool::View view(published, 0);
    benchmark::DoNotOptimize(view->members.size());
  }
  done = true;
  writer.join();
  state.counters["updates"] = benchmark::Counter(updates, benchmark::Counter::kIsRate);
}
BENCHMARK(ReadSetDuringUpdates)->ArgName("rest_us")->Arg(10'000)->Arg(0)->UseRealTime();

}  // namespace
}  // namespace apilb
