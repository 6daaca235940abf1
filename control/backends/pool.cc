#include "control/backends/pool.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "control/backends/backend_warnings.h"
#include "control/base/result.h"

namespace apilb {

Pool::Pool(std::string name, Options options, Host host)
    : name_(std::move(name)),
      options_(std::move(options)),
      host_(std::move(host)),
      observers_(options_, host_.log, host_.notify),
      published_(host_.workers) {}

absl::StatusOr<std::unique_ptr<Pool>> Pool::Start(const Options& options, Host host,
                                                  const PoolSnapshot& snapshot, Time now) {
  std::unique_ptr<Pool> pool(new Pool(snapshot.name, options, std::move(host)));
  APILB_RETURN_IF_ERROR(pool->observers_.Start());
  pool->registry_.emplace(pool->options_, pool->host_.workers, pool->host_.locality,
                          pool->host_.log, snapshot.registry, now);
  pool->Publish();
  return pool;
}

Time Pool::Advance(const Cutter& cutter, Time now) {
  const Time restart_at = observers_.Restart(now);
  observers_.Report(*registry_, now);
  orders_.Apply(*registry_, now);
  registry_->RecallDropped(now);
  const Time judge_at = registry_->JudgeClients(now);
  Publish();
  const Time close_at = registry_->CloseDue(cutter, now);
  registry_->ForgetFinished(now);
  observers_.Follow(*registry_, orders_.names());
  if (host_.state_file != nullptr) host_.state_file->Save(registry_->saved());
  orders_.Answer(*registry_, host_.state_file, now);
  return std::min({restart_at, judge_at, close_at, orders_.next_deadline()});
}

void Pool::Publish() {
  BackendSet set = registry_->Set();
  if (set == last_published_) return;
  last_published_ = set;
  published_.Publish(std::move(set));
}

void Pool::Give(Order order, OrderQueue::Done done, Time now) {
  orders_.Add(std::move(order), std::move(done), now);
  host_.notify();
}

absl::StatusOr<uint32_t> Pool::Rebalance(Duration over, RebalanceScope scope, Time now) {
  host_.notify();
  return registry_->Rebalance(over, now, scope);
}

bool Pool::AwaitUsable() {
  if (registry_->HasUsable()) return true;
  Resolver resolver([] {});
  resolver.SetNames({registry_->names().begin(), registry_->names().end()});
  const Time give_up = Clock::now() + OrderQueue::kLookUpPatience;
  for (size_t left = registry_->names().size();
       left > 0 && !registry_->HasUsable() && Clock::now() < give_up;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    for (const Resolution& resolution : resolver.TakeChanges()) {
      registry_->OnResolution(resolution, Clock::now());
      --left;
    }
  }
  Publish();
  return registry_->HasUsable();
}

void Pool::AddWarnings(Warnings& warnings) const {
  observers_.AddWarnings(*registry_, warnings);
  AddBackendWarnings(*registry_, std::chrono::system_clock::now(), warnings);
}

std::vector<BackendRow> Pool::Rows(Time now) {
  registry_->ForgetFinished(now);
  std::vector<BackendRow> rows = registry_->Rows(now);
  for (BackendRow& row : rows) row.pool = name_ == kDefaultPool ? "" : name_;
  return rows;
}

}  // namespace apilb
