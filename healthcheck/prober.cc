#include "healthcheck/prober.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <random>
#include <utility>

#include "healthcheck/probe_policy.h"

namespace apilb {
namespace {

// Time that stands still while the thread is kept from running, so that a pause of apilb is not
// taken for a backend's silence.
class WakingClock {
 public:
  // Of the time since the last reading, little more than `planned` counts.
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

// A silence goes on through a reload. What takes longer than a reload does is a pause of apilb.
Health::Snapshot WithReloadCounted(Health::Snapshot known) {
  constexpr Duration kUsualGap = std::chrono::milliseconds(300);
  const Time now = Clock::now();
  if (known.memory.silence > Duration::zero()) {
    known.memory.silence += now - std::clamp(known.noted_at, now - kUsualGap, now);
  }
  return known;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Prober>> Prober::Start(CheckOptions options,
                                                      CurrentCredentials credentials, Notify notify,
                                                      Warn warn) {
  std::unique_ptr<Prober> prober(
      new Prober(std::move(options), std::move(credentials), std::move(notify), std::move(warn)));
  if (prober->options_.mode == CheckMode::kNone) return prober;
  auto thread = TransferThread::Start("apilb-probe", prober->options_.sources,
                                      std::bind_front(&Prober::Run, prober.get()));
  if (!thread.ok()) return thread.status();
  prober->thread_ = *std::move(thread);
  return prober;
}

Prober::Prober(CheckOptions options, CurrentCredentials credentials, Notify notify, Warn warn)
    : options_(std::move(options)),
      credentials_(std::move(credentials)),
      notify_(std::move(notify)),
      warn_(std::move(warn)) {}

void Prober::SetBackends(const std::vector<Address>& backends,
                         const std::map<Address, Health::Snapshot>& known) {
  std::set<Address> wanted(backends.begin(), backends.end());
  std::vector<ProbeReport> always_ready;
  {
    const std::lock_guard lock(mutex_);
    if (wanted == backends_) return;
    for (const Address& backend : wanted) {
      if (backends_.contains(backend)) continue;
      if (thread_) {
        const auto found = known.find(backend);
        newcomers_[backend] =
            found == known.end() ? Health::Snapshot() : WithReloadCounted(found->second);
      } else {
        always_ready.push_back({.backend = backend, .verdict = {.kind = Verdict::Kind::kReady}});
      }
    }
    backends_ = std::move(wanted);
  }
  if (thread_) thread_->Wake();
  Deliver(always_ready);
}

void Prober::ProbeNow(const Address& backend) {
  if (!thread_) return;
  const std::lock_guard lock(mutex_);
  if (backends_.contains(backend) && suspects_.insert(backend).second) thread_->Wake();
}

void Prober::BeforeReload() {
  if (!thread_) return;
  const std::lock_guard lock(mutex_);
  reload_announced_ = true;
  thread_->Wake();
}

std::vector<ProbeReport> Prober::TakeReports() {
  const std::lock_guard lock(mutex_);
  return std::exchange(reports_, {});
}

Prober::Troubles Prober::troubles() {
  const std::lock_guard lock(mutex_);
  return troubles_;
}

void Prober::Run(TransferThread& thread) {
  // The nanoseconds since boot differ enough between hosts for jitter.
  std::minstd_rand random(Clock::now().time_since_epoch().count());
  const ProbeContext context{thread.opener(), options_, credentials_, warn_, random};
  std::vector<ProbeReport> reports;
  std::map<Address, ProbePolicy> policies;
  WakingClock clock;
  Duration sleep{};
  while (true) {
    const Time now = clock.Read(sleep);
    std::unique_lock lock(mutex_);
    const std::set<Address> backends = backends_;
    const std::map<Address, Health::Snapshot> newcomers = std::exchange(newcomers_, {});
    const std::set<Address> suspects = std::exchange(suspects_, {});
    const bool reload_announced = std::exchange(reload_announced_, false);
    lock.unlock();

    // One that was dropped and added again between two turns starts afresh too.
    std::erase_if(policies, [&](const auto& entry) {
      return !backends.contains(entry.first) || newcomers.contains(entry.first);
    });
    for (const auto& [backend, known] : newcomers) {
      if (backends.contains(backend))
        policies.try_emplace(backend, context, backend, reports, known);
    }
    Time next = now + std::chrono::hours(1);
    Troubles troubles;
    for (auto& [backend, policy] : policies) {
      if (suspects.contains(backend)) policy.Suspect(now);
      if (reload_announced) policy.BeforeReload(now);
      next = std::min(next, policy.Advance(now));
      if (policy.cannot_probe()) troubles.cannot_probe.push_back(backend);
      if (policy.credentials_rejected()) troubles.credentials_rejected.push_back(backend);
    }
    lock.lock();
    troubles_ = std::move(troubles);
    lock.unlock();
    Deliver(reports);
    sleep = std::max(next - now, Duration::zero());
    if (!thread.Turn(sleep)) return;
  }
}

void Prober::Deliver(std::vector<ProbeReport>& reports) {
  if (reports.empty()) return;
  {
    const std::lock_guard lock(mutex_);
    if (reports_.size() + reports.size() > kMaxReports) {
      reports_.erase(reports_.begin(), reports_.begin() + std::ssize(reports_) / 2);
    }
    std::move(reports.begin(), reports.end(), std::back_inserter(reports_));
  }
  reports.clear();
  notify_();
}

}  // namespace apilb
