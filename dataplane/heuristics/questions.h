#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <vector>

#include "dataplane/base/clock.h"
#include "dataplane/shared/backend.h"

namespace apilb {

// Finds the backends that leave one worker's clients waiting. A question is client bytes that may
// need an answer, and it is open until that client is sent a byte. Each kPatience in which a
// backend with an open question sends no byte to any client, of any worker, is an alarm: it is
// marked as overdue, which is worth a probe and nothing more.
//
// Not all bytes get an answer, so a question lapses after one or two generations of alarms. That of
// a client which has left raises one alarm, and is closed by a byte to anyone. So is the doubt
// whether a long reply has ended or stalled.
//
// A message costs a few stores to a cache line that the worker writes anyway. Used only on its
// worker's thread. It reads no clock.
class Questions {
 public:
  static constexpr Duration kPatience = std::chrono::seconds(1);
  // A lone question lasts for two of these, as long as an apiserver works on a request.
  static constexpr uint8_t kAlarmsInAGeneration = 30;
  // So many lapsed questions in a row show that a connection only talks. It raises no more alarms
  // until its backend has sent it something.
  static constexpr uint8_t kMostRounds = 2;
  // A reply is long if it has this many bytes, and no pause of kPatience.
  static constexpr uint32_t kLongReply = 64 << 10;

  // What a connection keeps.
  struct Asker {
    uint8_t rounds = 0;  // Its questions since its last answer. All but the last have lapsed.
    uint8_t generation = 0;
  };

  explicit Questions(int worker) : worker_(worker) {}

  // A connection is committed to `backend` from the one call to the other.
  void Join(Backend& backend);
  void Leave(Backend& backend, Asker& asker);

  void OnQuestion(Backend& backend, Asker& asker, Time now) {
    Backend::Waiting& waiting = backend.lane(worker_).waiting;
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
    Backend::Lane& lane = backend.lane(worker_);
    Backend::Waiting& waiting = lane.waiting;
    if (lane.last_heard.load(std::memory_order_relaxed) <= now - kPatience) waiting.burst = 0;
    waiting.burst = static_cast<uint32_t>(std::min<size_t>(waiting.burst + bytes, kLongReply));
    lane.last_heard.store(now, std::memory_order_relaxed);
    Forget(asker, waiting);
    if (!HasAskers(waiting)) waiting.first = kNever;
    if (waiting.burst == kLongReply) Await(waiting, now);
  }
  // Bytes that had queued up for a slow client. They are no sign of life, but part of a long reply.
  void OnBacklog(Backend& backend, Time now) {
    Backend::Waiting& waiting = backend.lane(worker_).waiting;
    if (!HasAskers(waiting)) waiting.first = kNever;
    Await(waiting, now);
  }

  Time look_at() const { return look_at_; }
  // Marks the backends that are overdue, and returns whether that is news.
  bool Look(Time now);

 private:
  static bool HasAskers(const Backend::Waiting& waiting) {
    return waiting.askers[0] > 0 || waiting.askers[1] > 0;
  }
  // After 256 generations this may say yes in error, which costs one question at most.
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
  std::vector<Backend*> backends_;  // Those that the worker's connections keep alive.
  Time look_at_ = kNever;
};

}  // namespace apilb
