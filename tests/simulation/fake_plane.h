#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "dataplane/connection/crew.h"
#include "dataplane/worker/worker.h"
#include "tests/fake/fake_kernel.h"

namespace apilb {

// What DataPlane is to threads and real engines, this is to one thread and FakeKernels. The workers
// are the real ones. It aborts if they spin.
class FakePlane {
 public:
  // `meanwhile` stands for the rest of the world. It runs between the turns of a long call.
  FakePlane(
      FakeProcess& process, RelayOptions options, std::function<void()> meanwhile = [] {});
  ~FakePlane();

  // As those of DataPlane.
  void Serve(const std::vector<Listener>& listeners, std::vector<ConnectionRecord> records = {});
  std::vector<ConnectionRecord> Quiesce();
  size_t Cut(const Backend& backend, size_t count, CloseReason reason);
  Time LastHeard(const Backend& backend);
  std::vector<ConnectionSummary> Connections();
  std::vector<ClosedConnection> TakeClosed();

  // Turns one of the workers that have something to do. False if none has.
  bool TurnOne();
  // Turns workers and delivers packets until all is still. No time passes.
  void RunUntilStill();
  // Lets time pass, running until all is still at every deadline on the way.
  void RunUntil(Time end);

  // Whether the workers hold no slot, pipe, load or request, but for their listeners.
  bool HoldsNothing();

 private:
  struct Place {
    Place(FakeProcess& process, Crew& crew, int index);

    FakeKernel kernel;
    Worker worker;
  };

  void Turn(Place& place);
  // As on a worker's thread, the job runs after each turn until it returns true.
  void Run(Place& place, const std::function<bool(Worker&)>& job);
  void VisitConnections(const std::function<void(Worker&, Worker::Cursor&)>& slice);
  void StopAccepting();

  FakeNetwork& network_;
  std::function<void()> meanwhile_;
  Crew crew_;
  std::deque<Place> places_;
  size_t listeners_ = 0;

  // Since bytes or time last moved.
  int fruitless_turns_ = 0;
  std::pair<size_t, Time> progress_;
};

}  // namespace apilb
