#include "control/base/slow_calls.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "dataplane/base/thread.h"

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

// Each thread keeps this alive, since one whose call hangs is left behind.
struct SlowCalls::Shared : std::enable_shared_from_this<Shared> {
  explicit Shared(const char* name) : thread_name(name) {}

  // With the mutex held. Only a thread that is idle can see that another has become slow.
  absl::Status KeepOneIdle() {
    if (idle > 0 || threads.size() == kMaxThreads) return absl::OkStatus();
    auto thread = StartThread(thread_name, [self = shared_from_this()] { self->Run(); });
    if (!thread.ok()) return threads.empty() ? thread.status() : absl::OkStatus();
    const std::thread::id id = thread->get_id();
    threads.emplace(id, *std::move(thread));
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
    auto self = threads.extract(std::this_thread::get_id());
    if (self.empty()) return;  // It has been left behind.
    std::thread before = std::exchange(last_ended, std::move(self.mapped()));
    changed.notify_all();
    lock.unlock();
    if (before.joinable()) before.join();
  }

  const char* const thread_name;
  std::mutex mutex;  // Guards the rest.
  std::condition_variable changed;
  std::multimap<Time, Call> due;
  Time busy_until = kLongAgo;
  std::map<std::thread::id, std::thread> threads;
  std::thread last_ended;  // It joins the one that ended before it.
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
  // A process that exits next must not pull its libraries from under a call that is merely busy,
  // nor from under a thread that is still freeing what they keep for it.
  shared_->changed.wait_for(lock, kLastCallPatience, [this] { return shared_->threads.empty(); });
  for (auto& [id, thread] : std::exchange(shared_->threads, {})) thread.detach();
  std::thread last = std::move(shared_->last_ended);
  lock.unlock();
  if (last.joinable()) last.join();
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
