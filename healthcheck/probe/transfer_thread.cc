#include "healthcheck/probe/transfer_thread.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "dataplane/base/thread.h"
#include "healthcheck/probe/curl_channel.h"

namespace apilb {
namespace {

// How many due jobs run in one turn. The number is small, so that the requests which they start are
// served before more begin.
constexpr int kDueJobsPerTurn = 4;
// While events pile up, only one turn in so many starts anything.
constexpr int kTurnsToCatchUp = 16;

// A clock that leaves out the time in which the thread was kept from running.
class WakingClock {
 public:
  // Advances by the real time since the last reading, but by little more than the `planned` sleep.
  Time Read(Duration planned) {
    const Time real = Clock::now();
    const Duration passed = real - std::exchange(last_real_, real);
    now_ += std::min(passed, planned + kUsualDelay);
    return now_;
  }

 private:
  // What a busy machine may add to a sleep.
  static constexpr Duration kUsualDelay = std::chrono::milliseconds(200);

  Time last_real_ = Clock::now();
  Time now_{};
};

}  // namespace

// The jobs, and when each runs next. It belongs to the thread.
class TransferThread::Agenda {
 public:
  void Add(JobId id, Job job, Time now) {
    jobs_[id].job = std::move(job);
    Plan(id, {now});
  }
  void Remove(JobId id) {
    Unplan(id);
    jobs_.erase(id);
  }
  // Runs the job in the next turn, ahead of those that are due, because a channel of its has news.
  void Wake(JobId id) { woken_.insert(id); }
  void MakeDue(JobId id, Time now) {
    const auto found = jobs_.find(id);
    if (found == jobs_.end()) return;
    const Next next = found->second.next;
    Plan(id, {std::min(next.at, now), next.can_wait});
  }

  // Runs every job that has been woken, and at most `most` that are due. Returns when to call
  // again.
  Time Run(int most, Time now) {
    for (const JobId id : std::exchange(woken_, {})) {
      if (jobs_.contains(id)) RunOne(id, now);
    }
    for (const Line& line : lines_) {
      for (; most > 0 && FirstOf(line) <= now; --most) RunOne(line.begin()->second, now);
    }
    return woken_.empty() ? std::min(FirstOf(lines_[0]), FirstOf(lines_[1])) : now;
  }

 private:
  using Line = std::set<std::pair<Time, JobId>>;

  struct Entry {
    Job job;
    Next next;
  };

  static Time FirstOf(const Line& line) { return line.empty() ? kNever : line.begin()->first; }

  void Unplan(JobId id) {
    const Next& next = jobs_.at(id).next;
    lines_[next.can_wait].erase({next.at, id});
  }
  void Plan(JobId id, Next next) {
    Unplan(id);
    jobs_.at(id).next = next;
    lines_[next.can_wait].emplace(next.at, id);
  }
  void RunOne(JobId id, Time now) {
    const Next next = jobs_.at(id).job(now);
    // A job that is due again at once goes behind the jobs that have been waiting.
    Plan(id, {std::max(next.at, now + Duration(1)), next.can_wait});
  }

  std::set<JobId> woken_;
  std::array<Line, 2> lines_;  // Jobs by due time. Those with Next::can_wait are in the second.
  std::map<JobId, Entry> jobs_;
};

absl::StatusOr<std::shared_ptr<TransferThread>> TransferThread::Share(
    const char* name, std::vector<Address> sources, std::weak_ptr<TransferThread>* common) {
  if (auto running = common != nullptr ? common->lock() : nullptr) return running;
  auto transfers = Transfers::Create(std::move(sources));
  if (!transfers.ok()) return transfers.status();
  std::shared_ptr<TransferThread> self(new TransferThread(*std::move(transfers)));
  auto thread = StartThread(name, [raw = self.get()] { raw->Run(); });
  if (!thread.ok()) return thread.status();
  self->thread_ = *std::move(thread);
  if (common != nullptr) *common = self;
  return self;
}

TransferThread::~TransferThread() {
  if (!thread_.joinable()) return;
  stopping_ = true;
  transfers_->Wake();
  thread_.join();
}

TransferThread::JobId TransferThread::Add(bool send_proxy,
                                          std::function<Job(OpenHttpChannel)> make) {
  const std::lock_guard lock(mutex_);
  requests_.added.push_back({next_id_, send_proxy, std::move(make)});
  transfers_->Wake();
  return next_id_++;
}

void TransferThread::Remove(JobId job) {
  const std::lock_guard lock(mutex_);
  requests_.removed.push_back(job);
  transfers_->Wake();
}

void TransferThread::Wake(JobId job) {
  const std::lock_guard lock(mutex_);
  requests_.woken.push_back(job);
  transfers_->Wake();
}

void TransferThread::Run() {
  Agenda agenda;
  WakingClock clock;
  int turns_behind = 0;
  for (Duration sleep{}; !stopping_;) {
    const Time now = clock.Read(sleep);
    std::unique_lock lock(mutex_);
    const Requests requests = std::exchange(requests_, {});
    lock.unlock();
    for (const NewJob& added : requests.added) {
      const auto open = [this, &agenda, id = added.id, send_proxy = added.send_proxy](
                            const Address& backend, CheckMode mode,
                            std::shared_ptr<const Credentials> credentials) {
        return std::make_unique<CurlChannel>(
            *transfers_, backend, mode, std::move(credentials), [&agenda, id] { agenda.Wake(id); },
            send_proxy);
      };
      agenda.Add(added.id, added.make(open), now);
    }
    for (const JobId id : requests.removed) agenda.Remove(id);
    for (const JobId id : requests.woken) agenda.MakeDue(id, now);
    const int most = turns_behind == 0 ? kDueJobsPerTurn : 0;
    sleep = std::clamp<Duration>(agenda.Run(most, now) - now, {}, std::chrono::hours(1));
    turns_behind = transfers_->Turn(sleep) ? 0 : (turns_behind + 1) % kTurnsToCatchUp;
  }
}

}  // namespace apilb
