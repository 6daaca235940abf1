#include "dataplane/worker/data_plane.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "dataplane/connection/crew.h"
#include "dataplane/kernel/open_engine.h"
#include "dataplane/worker/worker_thread.h"

namespace apilb {
namespace {

// Listeners, rings and pipes, with a few workers. Beyond them the engines shed clients.
constexpr uint64_t kOverheadDescriptors = 64;

std::string ExplainRefusal(const absl::Status& status) {
  const char* remedy = "";
  if (absl::IsPermissionDenied(status) || absl::IsUnimplemented(status)) {
    remedy =
        "; a seccomp profile or the sysctl kernel.io_uring_disabled forbids io_uring: allow "
        "io_uring_setup, io_uring_enter and io_uring_register";
  } else if (absl::IsResourceExhausted(status)) {
    remedy = "; raise the limits on locked memory (RLIMIT_MEMLOCK) and descriptors";
  }
  return absl::StrCat(status.message(), remedy);
}

// Gives each worker in turn the slices of a job that visits every connection.
template <typename Slice>
void VisitConnections(const std::vector<std::unique_ptr<WorkerThread>>& threads, Slice slice) {
  for (const auto& thread : threads) {
    Worker::Cursor cursor;
    thread->Run([&](Worker& worker) {
      slice(worker, cursor);
      return cursor.done;
    });
  }
}

}  // namespace

DataPlane::DataPlane(Engine engine, RelayOptions options)
    : engine_(engine), crew_(std::make_unique<Crew>(std::move(options))) {}

DataPlane::~DataPlane() {
  if (!threads_.empty()) StopAccepting();
}

absl::StatusOr<std::unique_ptr<DataPlane>> DataPlane::Start(Engine engine, RelayOptions options) {
  if (options.workers < 1 || options.workers > kMaxWorkers) {
    return absl::InvalidArgumentError(absl::StrCat("there must be 1 to ", kMaxWorkers, " workers"));
  }
  const Engine first = engine == Engine::kAuto ? Engine::kIoUring : engine;
  std::unique_ptr<DataPlane> plane(new DataPlane(first, std::move(options)));
  absl::Status status = plane->StartThreads();
  if (!status.ok() && engine == Engine::kAuto) {
    plane->fallback_reason_ = ExplainRefusal(status);
    plane->engine_ = Engine::kEpoll;
    status = plane->StartThreads();
  } else if (!status.ok() && engine == Engine::kIoUring) {
    status = absl::UnavailableError(absl::StrCat(
        "cannot use io_uring (--engine=auto would fall back to epoll): ", ExplainRefusal(status)));
  }
  if (!status.ok()) return status;
  return plane;
}

absl::Status DataPlane::StartThreads() {
  for (int index = 0; index < crew_->options().workers; ++index) {
    threads_.push_back(std::make_unique<WorkerThread>(*crew_, index, engine_));
    if (absl::Status status = threads_.back()->status(); !status.ok()) {
      threads_.clear();
      return status;
    }
  }
  return absl::OkStatus();
}

uint32_t DataPlane::ConnectionsThatFit(uint64_t descriptor_limit) {
  const uint64_t others =
      std::min(kReservedDescriptors + kOverheadDescriptors, descriptor_limit / 2);
  return std::clamp<uint64_t>((descriptor_limit - others) / 2, 1, UINT32_MAX);
}

uint32_t DataPlane::max_connections() const { return crew_->max_connections(); }

void DataPlane::set_max_connections(uint32_t limit) { crew_->set_max_connections(limit); }

const FastPaths& DataPlane::fast_paths() const { return threads_[0]->fast_paths(); }

void DataPlane::Serve(std::vector<Listener> listeners, std::vector<ConnectionRecord> connections) {
  HoldBackends(connections);
  for (size_t index = 0; index < threads_.size(); ++index) {
    threads_[index]->Begin([&, index](Worker& worker) {
      for (size_t i = index; i < connections.size(); i += threads_.size()) {
        worker.Adopt(std::move(connections[i]));
      }
      return true;
    });
  }
  for (const auto& thread : threads_) thread->Await();
  threads_[0]->Run([&](Worker& worker) {
    worker.Listen(listeners);
    return true;
  });
}

void DataPlane::StopAccepting() {
  threads_[0]->Run([](Worker& worker) { return worker.StopAccepting(); });
}

std::vector<ConnectionRecord> DataPlane::Quiesce() {
  StopAccepting();
  for (const auto& thread : threads_) {
    thread->Begin([](Worker& worker) {
      worker.BeginQuiesce();
      return true;
    });
  }
  for (const auto& thread : threads_) thread->Await();
  std::vector<std::vector<ConnectionRecord>> shares(threads_.size());
  for (size_t index = 0; index < threads_.size(); ++index) {
    threads_[index]->Begin([&, index](Worker& worker) { return worker.Quiesce(shares[index]); });
  }
  for (const auto& thread : threads_) thread->Await();
  std::vector<ConnectionRecord> records = std::move(shares[0]);
  for (size_t index = 1; index < shares.size(); ++index) {
    std::ranges::move(shares[index], std::back_inserter(records));
  }
  return records;
}

size_t DataPlane::Cut(const Backend& backend, size_t count, CloseReason reason) {
  size_t cut = 0;
  VisitConnections(threads_, [&](Worker& worker, Worker::Cursor& cursor) {
    cut += worker.Cut(cursor, backend, count - cut, reason);
  });
  return cut;
}

size_t DataPlane::CloseClients(const std::function<bool(const ConnectionSummary&)>& chosen,
                               CloseReason reason) {
  size_t closed = 0;
  VisitConnections(threads_, [&](Worker& worker, Worker::Cursor& cursor) {
    closed += worker.CloseClients(cursor, chosen, reason);
  });
  return closed;
}

Time DataPlane::LastHeard(const Backend& backend) {
  Time latest = kLongAgo;
  VisitConnections(threads_, [&](Worker& worker, Worker::Cursor& cursor) {
    latest = std::max(latest, worker.UnreadArrival(cursor, backend));
  });
  return std::max(latest, backend.last_heard());
}

std::vector<ConnectionSummary> DataPlane::Connections() {
  std::vector<ConnectionSummary> summaries;
  VisitConnections(threads_,
                   [&](Worker& worker, Worker::Cursor& cursor) { worker.List(cursor, summaries); });
  return summaries;
}

std::vector<uint32_t> DataPlane::Loads() const {
  std::vector<uint32_t> loads(threads_.size());
  for (int index = 0; index < std::ssize(loads); ++index) loads[index] = crew_->seat(index).load;
  return loads;
}

std::vector<ClosedConnection> DataPlane::TakeClosed() {
  std::vector<ClosedConnection> all;
  for (int index = 0; index < std::ssize(threads_); ++index) {
    // Bounded, since the worker may refill the queue as fast as this empties it.
    for (size_t taken = 0; taken < Crew::kClosedKept; ++taken) {
      const std::optional<ClosedConnection> closed = crew_->seat(index).closed.Pop();
      if (!closed) break;
      all.push_back(*closed);
    }
  }
  return all;
}

uint64_t DataPlane::closed_dropped() const {
  uint64_t dropped = 0;
  for (int index = 0; index < std::ssize(threads_); ++index) {
    dropped += crew_->seat(index).closed_dropped.value();
  }
  return dropped;
}

Time DataPlane::last_turn() const {
  Time earliest = kNever;
  for (int index = 0; index < std::ssize(threads_); ++index) {
    earliest = std::min(earliest, crew_->seat(index).last_turn.load(std::memory_order_relaxed));
  }
  return earliest;
}

}  // namespace apilb
