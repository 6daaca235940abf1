#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <vector>

#include "dataplane/base/clock.h"
#include "dataplane/shared/backend.h"

namespace apilb {

// Notices a backend that leaves clients waiting for an answer, so that the backend is probed at
// once and not at the next --check-interval. It closes no connection and changes no backend's
// health.
//
// Client bytes that may need an answer are a question. The question is open until the backend sends
// that client a byte. If a backend has an open question and sends nothing to any client of any
// worker for kPatience, that is an alarm: the backend is marked as overdue. The alarm repeats every
// kPatience.
//
// Some client bytes never get an answer, so questions expire. Alarms are counted in generations of
// kAlarmsInAGeneration, and a question expires at the end of the generation after the one in which
// it was asked.
//
// Two weaker signs raise only one alarm, and a byte to any client cancels them: an open question
// whose client has left, and a long reply that stops, which may have ended or stalled.
//
// Each worker has one, in its Context. A message costs a few stores to a cache line that the worker
// writes anyway. It reads no clock.
class Questions {
 public:
  static constexpr Duration kPatience = std::chrono::seconds(1);
  // Two generations make a minute, which is as long as an apiserver works on a request.
  static constexpr uint8_t kAlarmsInAGeneration = 30;
  // A connection whose questions expire this many times in a row evidently expects no answers. It
  // raises no more alarms until its backend has sent it something.
  static constexpr uint8_t kMostRounds = 2;
  // A reply counts as long once this many bytes have come with no pause of kPatience.
  static constexpr uint32_t kLongReply = 64 << 10;

  // The state that each connection keeps for Questions.
  struct Asker {
    uint8_t rounds = 0;  // Questions since the last answer. All but the latest have expired.
    uint8_t generation = 0;
  };

  explicit Questions(int worker) : worker_(worker) {}

  // A connection calls Join when it commits to `backend`, and Leave before it lets go of it.
  void Join(Backend& backend);
  void Leave(Backend& backend, Asker& asker);

  void OnQuestion(Backend& backend, Asker& asker, Time now) {
    Backend::Waiting& waiting = backend.per_worker(worker_).waiting;
    if (!IsCounted(asker, waiting)) {
      if (asker.rounds > kMostRounds || ++asker.rounds > kMostRounds) return;
      if (!HasAskers(waiting)) waiting.alarms = 0;
      asker.generation = waiting.generation;
      ++waiting.askers[asker.generation % 2];
    }
    Await(waiting, now);
  }
  // The backend has sent bytes that are a sign of life.
  void OnHeard(Backend& backend, Asker& asker, size_t bytes, Time now) {
    Backend::PerWorker& own = backend.per_worker(worker_);
    Backend::Waiting& waiting = own.waiting;
    if (own.last_heard.load(std::memory_order_relaxed) <= now - kPatience) waiting.burst = 0;
    waiting.burst = static_cast<uint32_t>(std::min<size_t>(waiting.burst + bytes, kLongReply));
    own.last_heard.store(now, std::memory_order_relaxed);
    Forget(asker, waiting);
    if (!HasAskers(waiting)) waiting.first = kNever;
    if (waiting.burst == kLongReply) Await(waiting, now);
  }
  // The backend's bytes were read late, because the client is slow. They do not show that the
  // backend is alive now, but they do show that a long reply is under way.
  void OnBacklog(Backend& backend, Time now) {
    Backend::Waiting& waiting = backend.per_worker(worker_).waiting;
    if (!HasAskers(waiting)) waiting.first = kNever;
    Await(waiting, now);
  }

  Time look_at() const { return look_at_; }
  // To be called at look_at(). Marks the backends that are overdue, and returns whether any of them
  // was not marked before.
  bool Look(Time now);

 private:
  static bool HasAskers(const Backend::Waiting& waiting) {
    return waiting.askers[0] > 0 || waiting.askers[1] > 0;
  }
  // Whether the connection has an open question. The generation wraps around after 256, so this may
  // say yes in error, which loses one question at most.
  static bool IsCounted(Asker asker, const Backend::Waiting& waiting) {
    return asker.rounds > 0 && asker.rounds <= kMostRounds &&
           static_cast<uint8_t>(waiting.generation - asker.generation) < 2 &&
           waiting.askers[asker.generation % 2] > 0;
  }
  static void Forget(Asker& asker, Backend::Waiting& waiting) {
    if (IsCounted(asker, waiting)) --waiting.askers[asker.generation % 2];
    asker.rounds = 0;
  }
  void Await(Backend::Waiting& waiting, Time now) {
    waiting.first = std::min(waiting.first, now);
    waiting.latest = now;
    look_at_ = std::min(look_at_, now + kPatience);
  }

  const int worker_;
  std::vector<Backend*> backends_;  // The backends to which this worker has committed connections.
  Time look_at_ = kNever;
};

}  // namespace apilb
