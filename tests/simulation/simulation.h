#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "healthcheck/probe/health.h"
#include "healthcheck/standing/eviction.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/fake_plane.h"
#include "tests/simulation/world.h"

namespace apilb {

// What runs have exercised.
struct Tally {
  std::array<uint64_t, kCloseReasonNames.size()> closes{};
  std::array<uint64_t, kFailoverReasonNames.size()> failovers{};
  uint64_t bytes = 0;
  uint64_t handed_over = 0;  // Connections.
};

// One seeded run of the real workers and health state machines in a fake world: faults, then
// healing, then an audit. It plays the part of the registry and the prober itself.
class Simulation {
 public:
  Simulation(uint64_t seed, bool trace, Tally& tally);

  // Aborts if the relay breaks a promise.
  void Run();

 private:
  // What the control side knows of one server.
  struct Entry {
    std::unique_ptr<Backend> backend;  // Freed as soon as Backend allows.
    Health health{kLongAgo};
    Eviction eviction;
    Duration silence{};
    BackendAttributes attributes;
  };

  void Step();
  void StartPlane(std::vector<ConnectionRecord> records);
  void Wait(Duration span);
  void Pause(Duration span);
  void HandOver();
  void List(size_t index);
  void ChangeMembership();
  void Publish();
  void Cut(size_t index, size_t count, CloseReason reason);
  void Retire(Entry& entry);
  void Review(const std::optional<Audit::OrderedCut>& order = {});
  void Finish();
  void CheckCounters();

  // In probing.cc.
  void Probe();
  void JudgeEviction(size_t index);

  Tally& tally_;
  FakeNetwork network_;
  Dice& dice_;
  Scenario scenario_;
  FakeProcess process_;
  std::optional<World> world_;
  std::optional<Audit> audit_;

  SharedPool published_{Scenario::kMaxSimulatedWorkers};
  PublishedRoutes routes_{Scenario::kMaxSimulatedWorkers};
  std::deque<Frontend> frontends_;
  std::vector<Listener> listeners_;
  std::vector<Entry> entries_;
  std::vector<Time> listed_since_;
  uint64_t backend_bytes_ = 0;  // Counted by backends that have been freed.
  Time probe_at_;
  std::optional<FakePlane> plane_;
};

}  // namespace apilb
