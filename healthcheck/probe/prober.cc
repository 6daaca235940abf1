#include "healthcheck/probe/prober.h"

#include <algorithm>
#include <iterator>
#include <mutex>
#include <random>
#include <set>
#include <utility>

#include "healthcheck/probe/probe_policy.h"

namespace apilb {
namespace {

// Each Prober picks one of this many offsets within the interval, so that pools do not all probe at
// the same moment.
constexpr int kPhases = 20;

// Adds the time that a reload took to a backend's silence. Anything beyond the usual length of a
// reload counts as a pause of apilb, and is left out.
Health::Snapshot WithReloadCounted(Health::Snapshot known) {
  constexpr Duration kUsualGap = std::chrono::milliseconds(300);
  const Time now = Clock::now();
  if (known.memory.silence > Duration::zero()) {
    known.memory.silence += now - std::clamp(known.noted_at, now - kUsualGap, now);
  }
  return known;
}

}  // namespace

// What a Prober and its job have in common. The job may outlive the Prober by a moment.
struct Prober::Shared {
  // With the mutex held.
  void Deliver(std::vector<ProbeReport>& fresh) {
    if (reports.size() + fresh.size() > kMaxReports) {
      reports.erase(reports.begin(), reports.begin() + std::ssize(reports) / 2);
    }
    std::ranges::move(fresh, std::back_inserter(reports));
    if (!fresh.empty() && notify) notify();
    fresh.clear();
  }

  const CheckOptions options;
  const CurrentCredentials credentials;

  std::mutex mutex;  // Guards the rest.
  Notify notify;     // `notify` and `warn` are empty once the Prober is gone.
  Warn warn;
  std::set<Address> backends;
  std::map<Address, Health::Snapshot> newcomers;
  std::set<Address> fresh_check_requests;
  std::set<Address> probe_requests;
  bool reload_announced = false;
  std::vector<ProbeReport> reports;
  Troubles troubles;
};

// The part of a Prober that runs on the TransferThread.
class Prober::Job {
 public:
  Job(std::shared_ptr<Shared> shared, OpenChannel open, std::atomic<int64_t>& probed_in_all)
      : shared_(std::move(shared)),
        probed_in_all_(probed_in_all),
        context_{std::move(open), shared_->options, shared_->credentials, warn_, random_} {}
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { probed_in_all_ -= std::ssize(policies_); }

  TransferThread::Next Advance(Time now) {
    if (context_.credentials() == nullptr) return {now + ProbePolicy::kTick};
    std::unique_lock lock(shared_->mutex);
    FollowBackends();
    const std::set<Address> fresh_check_requests = std::exchange(shared_->fresh_check_requests, {});
    const std::set<Address> probe_requests = std::exchange(shared_->probe_requests, {});
    const bool reload_announced = std::exchange(shared_->reload_announced, false);
    lock.unlock();

    context_.crowding = std::max(1.0, static_cast<double>(probed_in_all_) / kFreshlyChecked);
    now += phase_;
    const bool some_answer = std::ranges::any_of(
        policies_, [now](const auto& item) { return item.second.answers(now); });
    context_.answered_since = some_answer ? std::min(context_.answered_since, now) : kNever;
    Time next = now + std::chrono::hours(1);
    Troubles troubles;
    for (auto& [backend, policy] : policies_) {
      if (fresh_check_requests.contains(backend)) policy.RequestFreshCheck(now);
      if (probe_requests.contains(backend)) policy.RequestProbe();
      if (reload_announced) policy.BeforeReload(now);
      next = std::min(next, policy.Advance(now));
      if (policy.cannot_probe()) troubles.cannot_probe.push_back(backend);
      if (policy.credentials_rejected()) troubles.credentials_rejected.push_back(backend);
    }
    lock.lock();
    shared_->troubles = std::move(troubles);
    shared_->Deliver(reports_);
    // With no backend that answers, there is nowhere to move a client to.
    return {next - phase_, /*can_wait=*/!some_answer};
  }

 private:
  // Makes `policies_` match the set of backends. The mutex must be held. A backend that was dropped
  // and added again between two turns gets a new policy.
  void FollowBackends() {
    const int64_t before = std::ssize(policies_);
    const auto newcomers = std::exchange(shared_->newcomers, {});
    std::erase_if(policies_, [&](const auto& entry) {
      return !shared_->backends.contains(entry.first) || newcomers.contains(entry.first);
    });
    for (const auto& [backend, known] : newcomers) {
      if (!shared_->backends.contains(backend)) continue;
      policies_.try_emplace(backend, context_, backend, reports_, known);
    }
    probed_in_all_ += std::ssize(policies_) - before;
  }

  const std::shared_ptr<Shared> shared_;
  std::atomic<int64_t>& probed_in_all_;
  const Warn warn_ = [this](const std::string& line) {
    const std::lock_guard lock(shared_->mutex);
    if (shared_->warn) shared_->warn(line);
  };
  // The nanoseconds since boot differ enough between hosts for jitter.
  std::minstd_rand random_{static_cast<uint32_t>(Clock::now().time_since_epoch().count())};
  const Duration phase_ =
      shared_->options.interval / kPhases * static_cast<int>(random_() % kPhases);
  ProbeContext context_;
  std::vector<ProbeReport> reports_;
  std::map<Address, ProbePolicy> policies_;
};

absl::StatusOr<std::unique_ptr<Prober>> Prober::Start(CheckOptions options,
                                                      CurrentCredentials credentials, Notify notify,
                                                      Warn warn,
                                                      std::weak_ptr<TransferThread>* common) {
  std::unique_ptr<Prober> prober(new Prober());
  prober->shared_.reset(new Shared{.options = std::move(options),
                                   .credentials = std::move(credentials),
                                   .notify = std::move(notify),
                                   .warn = std::move(warn)});
  if (prober->shared_->options.mode == CheckMode::kNone) return prober;
  auto thread = TransferThread::Share("apilb-probe", prober->shared_->options.sources, common);
  if (!thread.ok()) return thread.status();
  prober->thread_ = *std::move(thread);
  prober->job_ = prober->thread_->Add(
      prober->shared_->options.send_proxy,
      [shared = prober->shared_, &probed = prober->thread_->backends()](OpenChannel open) {
        return std::bind_front(&Job::Advance,
                               std::make_shared<Job>(shared, std::move(open), probed));
      });
  return prober;
}

Prober::~Prober() {
  if (thread_) thread_->Remove(job_);
  const std::lock_guard lock(shared_->mutex);
  shared_->notify = nullptr;
  shared_->warn = nullptr;
}

void Prober::SetBackends(const std::vector<Address>& backends,
                         const std::map<Address, Health::Snapshot>& known) {
  std::set<Address> wanted(backends.begin(), backends.end());
  std::vector<ProbeReport> always_ready;
  const std::lock_guard lock(shared_->mutex);
  if (wanted == shared_->backends) return;
  for (const Address& backend : wanted) {
    if (shared_->backends.contains(backend)) continue;
    if (thread_) {
      const auto found = known.find(backend);
      shared_->newcomers[backend] =
          found == known.end() ? Health::Snapshot() : WithReloadCounted(found->second);
    } else {
      always_ready.push_back({.backend = backend, .verdict = {.kind = Verdict::Kind::kReady}});
    }
  }
  shared_->backends = std::move(wanted);
  if (thread_) thread_->Wake(job_);
  shared_->Deliver(always_ready);
}

void Prober::RequestFreshCheck(const Address& backend) {
  if (!thread_) return;
  const std::lock_guard lock(shared_->mutex);
  if (shared_->backends.contains(backend) && shared_->fresh_check_requests.insert(backend).second) {
    thread_->Wake(job_);
  }
}

void Prober::RequestProbe(const Address& backend) {
  if (!thread_) return;
  const std::lock_guard lock(shared_->mutex);
  if (shared_->backends.contains(backend) && shared_->probe_requests.insert(backend).second) {
    thread_->Wake(job_);
  }
}

void Prober::BeforeReload() {
  if (!thread_) return;
  const std::lock_guard lock(shared_->mutex);
  shared_->reload_announced = true;
  thread_->Wake(job_);
}

std::vector<ProbeReport> Prober::TakeReports() {
  const std::lock_guard lock(shared_->mutex);
  return std::exchange(shared_->reports, {});
}

Prober::Troubles Prober::troubles() {
  const std::lock_guard lock(shared_->mutex);
  return shared_->troubles;
}

}  // namespace apilb
