#include "control/pools/order_queue.h"

#include <algorithm>

namespace apilb {
namespace {

bool BringsBackends(const Order& order) {
  return order.kind == Order::Kind::kAdd || order.kind == Order::Kind::kSet;
}

}  // namespace

void OrderQueue::Add(Order order, Done done, Guard guard, Time now) {
  waiting_.push_back({std::move(order), std::move(done), std::move(guard), now + kLookUpPatience});
}

bool OrderQueue::AwaitsProbes(Waiting& waiting, const Registry& registry,
                              const OrderTrial::Method& trial_method, Time now) {
  if (waiting.order.force) return false;
  const OrderOutcome outcome = registry.Foresee(waiting.order, waiting.trial->found());
  if (!outcome.in_doubt()) return false;
  waiting.trial->Advance(outcome.newcomers(), waiting.guard.trial_method.value_or(trial_method),
                         registry.ever_admitted(), now);
  return now < waiting.deadline &&
         registry.Foresee(waiting.order, waiting.trial->found()).in_doubt();
}

void OrderQueue::Apply(Registry& registry, const OrderTrial::Method& trial_method, Time now) {
  const auto looked_up = [&](const Target& target) { return registry.HasLookedUp(target.spec); };
  for (Waiting& waiting : waiting_) {
    if (waiting.outcome) continue;
    if (!waiting.trial) {
      const bool prepared = (!BringsBackends(waiting.order) ||
                             std::ranges::all_of(waiting.order.targets, looked_up)) &&
                            (!waiting.guard.ready || waiting.guard.ready());
      if (!prepared && now < waiting.deadline) continue;
      waiting.trial.emplace();
      waiting.deadline = now + kProbePatience;
    }
    if (AwaitsProbes(waiting, registry, trial_method, now)) continue;
    const bool takes_one =
        waiting.order.kind == Order::Kind::kDrain || waiting.order.kind == Order::Kind::kRemove;
    const std::vector<Address> taken = takes_one
                                           ? registry.BackendsOf(waiting.order.targets.front().spec)
                                           : std::vector<Address>();
    const Step apply = [&] { return registry.Apply(waiting.order, now, waiting.trial->found()); };
    waiting.outcome =
        waiting.guard.apply ? waiting.guard.apply(waiting.order, apply, now) : apply();
    waiting.trial.reset();
    waiting.note = registry.NoteOfAliases(taken);
    waiting.deadline = now + kDiskPatience;
  }
}

void OrderQueue::Answer(const Registry& registry, const StateFile* file, Time now) {
  if (waiting_.empty()) return;
  const StateFile::Progress disk = file != nullptr ? file->progress() : StateFile::Progress();
  const bool closing = std::ranges::any_of(registry.AllTracked(), &TrackedBackend::closing_all);
  waiting_.remove_if([&](Waiting& waiting) {
    if (!waiting.outcome) return false;
    if (!waiting.outcome->ok()) {
      waiting.done(waiting.outcome->status());
      return true;
    }
    if (waiting.save == 0) waiting.save = disk.given;
    const bool tried = disk.tried >= waiting.save;
    if ((!tried || (waiting.order.close && closing)) && now < waiting.deadline) return false;
    std::string warning = file == nullptr ? "there is no --state-file"
                          : !tried ? "the disk is slow, and the state file is not written yet"
                                   : std::string(disk.status.message());
    waiting.done(Change{**waiting.outcome, warning.empty(), std::move(warning), waiting.note});
    return true;
  });
}

std::set<std::string> OrderQueue::names() const {
  std::set<std::string> names;
  for (const Waiting& waiting : waiting_) {
    if (waiting.outcome || !BringsBackends(waiting.order)) continue;
    for (const Target& target : waiting.order.targets) {
      if (!target.spec.address()) names.insert(target.spec.host);
    }
  }
  return names;
}

Time OrderQueue::next_deadline(Time now) const {
  Time next = kNever;
  for (const Waiting& waiting : waiting_) {
    const bool polls = waiting.guard.ready && !waiting.trial && !waiting.outcome;
    next = std::min(next, polls ? now + std::chrono::milliseconds(1) : waiting.deadline);
  }
  return next;
}

}  // namespace apilb
