#include "tests/simulation/fake_plane.h"

#include <algorithm>
#include <utility>

namespace apilb {
namespace {

// Late cancels and empty pools waste turns by chance, but never this many in a row.
constexpr int kMaxFruitlessTurns = 2000;

}  // namespace

FakePlane::Place::Place(FakeProcess& process, Crew& crew, int index)
    : kernel(process, absl::StrCat("worker ", index)),
      worker(crew, index, kernel, process.network().dice().Roll()) {}

FakePlane::FakePlane(FakeProcess& process, RelayOptions options, std::function<void()> meanwhile)
    : network_(process.network()), meanwhile_(std::move(meanwhile)), crew_(std::move(options)) {
  for (int index = 0; index < crew_.options().workers; ++index) {
    places_.emplace_back(process, crew_, index);
  }
}

FakePlane::~FakePlane() {
  meanwhile_ = [] {};
  StopAccepting();
}

void FakePlane::Serve(const std::vector<Listener>& listeners,
                      std::vector<ConnectionRecord> records) {
  HoldBackends(records);
  for (size_t i = 0; i < records.size(); ++i) {
    places_[i % places_.size()].worker.Adopt(std::move(records[i]));
  }
  places_[0].worker.Listen(listeners);
  listeners_ = listeners.size();
}

void FakePlane::StopAccepting() {
  Run(places_[0], [](Worker& worker) { return worker.StopAccepting(); });
}

std::vector<ConnectionRecord> FakePlane::Quiesce() {
  StopAccepting();
  for (Place& place : places_) {
    Run(place, [](Worker& worker) {
      worker.BeginQuiesce();
      return true;
    });
  }
  std::vector<ConnectionRecord> records;
  for (Place& place : places_) Run(place, [&](Worker& worker) { return worker.Quiesce(records); });
  return records;
}

size_t FakePlane::Cut(const Backend& backend, size_t count, CloseReason reason) {
  size_t cut = 0;
  VisitConnections([&](Worker& worker, Worker::Cursor& cursor) {
    cut += worker.Cut(cursor, backend, count - cut, reason);
  });
  return cut;
}

Time FakePlane::LastHeard(const Backend& backend) {
  Time latest = kLongAgo;
  VisitConnections([&](Worker& worker, Worker::Cursor& cursor) {
    latest = std::max(latest, worker.UnreadArrival(cursor, backend));
  });
  return std::max(latest, backend.last_heard());
}

std::vector<ConnectionSummary> FakePlane::Connections() {
  std::vector<ConnectionSummary> summaries;
  VisitConnections([&](Worker& worker, Worker::Cursor& cursor) { worker.List(cursor, summaries); });
  return summaries;
}

std::vector<ClosedConnection> FakePlane::TakeClosed() {
  std::vector<ClosedConnection> all;
  for (int index = 0; index < crew_.options().workers; ++index) {
    while (const auto closed = crew_.seat(index).closed.Pop()) all.push_back(*closed);
  }
  return all;
}

bool FakePlane::TurnOne() {
  const size_t first = network_.dice().Below(places_.size());
  for (size_t i = 0; i < places_.size(); ++i) {
    Place& place = places_[(first + i) % places_.size()];
    if (place.worker.deadline() <= network_.now() || place.kernel.ready()) {
      Turn(place);
      return true;
    }
  }
  return false;
}

void FakePlane::RunUntilStill() {
  do {
    network_.AdvanceTo(network_.now());
  } while (network_.DeliverAll() || TurnOne());
  for (int index = 0; index < crew_.options().workers; ++index) {
    Require(places_[index].worker.connections() == crew_.seat(index).load,
            "a worker is woken for the clients that it is dealt");
  }
}

void FakePlane::RunUntil(Time end) {
  for (RunUntilStill(); network_.now() < end; RunUntilStill()) {
    Time next = std::min(end, network_.next_event());
    for (const Place& place : places_) {
      next = std::min({next, place.worker.deadline(), place.kernel.pause_end()});
    }
    network_.AdvanceTo(next);
  }
}

bool FakePlane::HoldsNothing() {
  for (int index = 0; index < crew_.options().workers; ++index) {
    const auto& [kernel, worker] = places_[index];
    if (worker.connections() > 0 || worker.pipes_taken() > 0 || crew_.seat(index).load > 0 ||
        kernel.requests() != (index == 0 ? listeners_ : 0)) {
      return false;
    }
  }
  return true;
}

void FakePlane::Turn(Place& place) {
  place.worker.Turn();
  const std::pair progress(network_.moved(), network_.now());
  fruitless_turns_ = std::exchange(progress_, progress) == progress ? fruitless_turns_ + 1 : 0;
  Require(fruitless_turns_ < kMaxFruitlessTurns, "workers do not spin");
}

void FakePlane::Run(Place& place, const std::function<bool(Worker&)>& job) {
  do {
    meanwhile_();
    Turn(place);
  } while (!job(place.worker));
}

void FakePlane::VisitConnections(const std::function<void(Worker&, Worker::Cursor&)>& slice) {
  for (Place& place : places_) {
    Worker::Cursor cursor;
    Run(place, [&](Worker& worker) {
      slice(worker, cursor);
      return cursor.done;
    });
  }
}

}  // namespace apilb
