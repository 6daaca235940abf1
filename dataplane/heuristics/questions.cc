#include "dataplane/heuristics/questions.h"

namespace apilb {
namespace {

// The least time between two calls of Look. It bounds their cost when thousands of backends come
// due one after another.
constexpr Duration kBetweenLooks = std::chrono::milliseconds(100);

}  // namespace

void Questions::Join(Backend& backend) {
  Backend::Waiting& waiting = backend.per_worker(worker_).waiting;
  if (waiting.connections++ > 0) return;
  waiting.first = kNever;
  waiting.index = static_cast<uint32_t>(backends_.size());
  backends_.push_back(&backend);
}

void Questions::Leave(Backend& backend, Asker& asker) {
  Backend::Waiting& waiting = backend.per_worker(worker_).waiting;
  Forget(asker, waiting);
  if (--waiting.connections > 0) return;
  backends_.back()->per_worker(worker_).waiting.index = waiting.index;
  backends_[waiting.index] = backends_.back();
  backends_.pop_back();
}

bool Questions::Look(Time now) {
  bool news = false;
  look_at_ = kNever;
  for (Backend* backend : backends_) {
    Backend::Waiting& waiting = backend->per_worker(worker_).waiting;
    if (waiting.first == kNever) continue;
    const Time heard = backend->last_heard();  // This includes what other workers have read.
    if (HasAskers(waiting) || heard <= waiting.latest) {
      const Time due = std::max(waiting.first, heard) + kPatience;
      if (now < due) {
        look_at_ = std::min(look_at_, std::max(due, now + kBetweenLooks));
        continue;
      }
      if (++waiting.alarms == kAlarmsInAGeneration) {
        waiting.alarms = 0;
        waiting.askers[++waiting.generation % 2] = 0;
      }
      news |= backend->RequestProbe();
    }
    waiting.first = kNever;
    if (HasAskers(waiting)) Await(waiting, now);
  }
  return news;
}

}  // namespace apilb
