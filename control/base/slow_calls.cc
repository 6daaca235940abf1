#include "control/base/slow_calls.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <utility>

#include "dataplane/thread.h"

namespace apilb {
namespace {

// The next call waits this long for the one before it, and then starts beside it.
constexpr Duration kSlowCall = std::chrono::milliseconds(2);
constexpr Duration kLastCallPatience = std::chrono::milliseconds(250);
// Calls wait for a multiple of this, so that a wake-up serves many.
constexpr Duration kCallGrid = std::chrono::milliseconds(20);
// One to call, and one to take over from it.
constexpr size_t kStandingThreads = 2;

}  // namespace

// The threads are detached, and each keeps this alive.
struct SlowCalls::Shared : std::enable_shared_from_this<Shared> {
  explicit Shared(const char* name) : thread_name(name) {}

  // With the mutex held. Only a thread that is idle can see that another has become slow.
  absl::Status KeepOneIdle() {
    if (idle > 0 || threads == kMaxThreads) return absl::OkStatus();
    auto thread = StartThread(thread_name, [self = shared_from_this()] { self->Run(); });
    if (!thread.ok()) return threads > 0 ? absl::OkStatus() : thread.status();
    thread->detach();
    ++threads;
    ++idle;
    return absl::OkStatus();
  }

  void Run() {
    std::unique_lock lock(mutex);
    while (!stopping) {
      const Time now = Clock::now();
      const Time next = due.empty() ? kNever : std::max(due.begin()->first, busy_until);
      if (next > now) {
        if (idle > kStandingThreads) break;
        changed.wait_until(lock, std::min(next, now + std::chrono::hours(1)));
        continue;
      }
      auto call = due.extract(due.begin());
      const Time slow_at = busy_until = now + kSlowCall;
      --idle;
      KeepOneIdle().IgnoreError();
      lock.unlock();
      const Time again = call.mapped()();
      lock.lock();
      ++idle;
      if (busy_until == slow_at) busy_until = kLongAgo;
      if (again == kNever) continue;
      call.key() = again - again.time_since_epoch() % kCallGrid + kCallGrid;
      // The others may be asleep until later than that.
      const bool is_first = due.empty() || call.key() < due.begin()->first;
      due.insert(std::move(call));
      if (is_first) changed.notify_all();
    }
    --idle;
    --threads;
    changed.notify_all();
  }

  const char* const thread_name;
  std::mutex mutex;  // Guards the rest.
  std::condition_variable changed;
  std::multimap<Time, Call> due;
  Time busy_until = kLongAgo;
  size_t threads = 0;
  size_t idle = 0;
  bool stopping = false;
};

std::shared_ptr<SlowCalls> SlowCalls::Share(const char* thread_name,
                                            std::weak_ptr<SlowCalls>* common) {
  if (auto existing = common != nullptr ? common->lock() : nullptr) return existing;
  auto calls = std::make_shared<SlowCalls>(thread_name);
  if (common != nullptr) *common = calls;
  return calls;
}

SlowCalls::SlowCalls(const char* thread_name) : shared_(std::make_shared<Shared>(thread_name)) {}

SlowCalls::~SlowCalls() {
  std::unique_lock lock(shared_->mutex);
  shared_->stopping = true;
  shared_->changed.notify_all();
  // A process that exits next must not pull its libraries from under a call that is merely busy.
  shared_->changed.wait_for(lock, kLastCallPatience,
                            [this] { return shared_->idle == shared_->threads; });
}

void SlowCalls::Add(Call call) {
  const std::lock_guard lock(shared_->mutex);
  shared_->due.emplace(kLongAgo, std::move(call));
  shared_->KeepOneIdle().IgnoreError();
  shared_->changed.notify_all();
}

absl::Status SlowCalls::Start() {
  const std::lock_guard lock(shared_->mutex);
  return shared_->KeepOneIdle();
}

}  // namespace apilb
