// What became of the TLS clients that were sent to a backend, as far as that shows without keys.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/counter.h"

namespace apilb {

// How a handshake ended. The last three count only if another backend answered that ClientHello.
enum class Fate : uint8_t {
  kCompleted,
  kAborted,   // It ended after the backend's first flight, as when a certificate is refused.
  kUnused,    // The client finished it and left, as one does that checks the name only then.
  kRejected,  // With an alert.
  kIgnored,
  kDropped,  // The backend closed without a byte.
};
inline constexpr auto kFateNames = std::to_array<std::string_view>(
    {"completed", "aborted", "unused", "rejected", "ignored", "dropped"});
constexpr const auto& NamesOf(Fate /*any*/) { return kFateNames; }

// Clients' IP addresses, each as one of 64 bits. It tells one client from several.
using ClientSet = uint64_t;
ClientSet ClientSetOf(const Address& client);

struct Evidence {
  uint64_t completed() const { return fates[Fate::kCompleted]; }
  uint64_t failed() const;

  Counts<Fate> fates;
  ClientSet served = 0;
  ClientSet let_down = 0;
  uint64_t answers = 0;       // To ClientHellos.
  Duration answer_time{};     // Their sum.
  uint64_t kept = 0;          // Connections that outlived their first second.
  uint64_t lossy = 0;         // Those of them that had retransmitted to the backend by then.
  bool trial_unused = false;  // One has been granted, and no client has come for it.
};

// Gathers one backend's Evidence from the workers, and gives them what they must act on at once.
// Thread-safe and lock-free.
class EvidenceCollector {
 public:
  // An answer that takes less is never held against a backend.
  static constexpr Duration kQuickAnswer = std::chrono::milliseconds(100);

  // These three return whether there is now bad news, and none had been waiting for Take.
  bool NoteFate(Fate fate, ClientSet client, Time now);
  bool NoteAnswer(Duration took, Time now);
  bool NoteKept(bool lossy);
  // A connection ended within its first second.
  void NoteBrief(bool reset_by_backend);

  // Whether a failure, a slow answer or a loss waits to be taken.
  bool has_news() const { return has_news_; }
  // All since the last call.
  Evidence Take();

  // Whether its latest connections ended at once, so that having few says nothing of its load.
  bool sheds() const { return last_failed() || brief_in_a_row_ >= kManyBrief; }
  bool last_failed() const { return failures_in_a_row_ > 0; }
  // Whether several handshakes have just failed, with no success between.
  bool keeps_failing(Time now) const {
    return failures_in_a_row_ >= kManyFailures && now < failed_at_.load() + kFailuresMatterFor;
  }
  // When it last answered a ClientHello, and the longest that recent answers took.
  Time last_answer() const { return last_answer_; }
  Duration slowest_answer() const { return slowest_answer_; }
  // What its last answer took, if that was recent and not quick. Otherwise zero.
  Duration present_delay(Time now) const {
    const Duration took = last_answer_took_;
    return took > kQuickAnswer && now < last_answer() + kDelayMattersFor ? took : Duration::zero();
  }

  // Lets one client through to a suspect.
  void set_trial(bool granted) { trial_ = granted; }
  bool TakeTrial() { return trial_ && trial_.exchange(false); }

 private:
  // So many that a backend which keeps a tenth of its clients seldom gets there.
  static constexpr uint32_t kManyBrief = 32;
  static constexpr uint32_t kManyFailures = 4;
  static constexpr Duration kFailuresMatterFor = std::chrono::seconds(15);
  static constexpr Duration kDelayMattersFor = std::chrono::seconds(10);

  bool RaiseNews() { return !has_news_.exchange(true); }

  std::array<std::atomic<uint64_t>, kFateNames.size()> fates_{};
  std::atomic<ClientSet> served_ = 0;
  std::atomic<ClientSet> let_down_ = 0;
  std::atomic<uint64_t> answers_ = 0;
  std::atomic<Duration::rep> answer_time_ = 0;
  std::atomic<uint64_t> kept_ = 0;
  std::atomic<uint64_t> lossy_ = 0;
  std::atomic<Time> failed_at_ = kLongAgo;
  std::atomic<Time> last_answer_ = kLongAgo;
  std::atomic<Duration> last_answer_took_{};
  std::atomic<Duration> slowest_answer_{};
  std::atomic<uint32_t> failures_in_a_row_ = 0;
  std::atomic<uint32_t> brief_in_a_row_ = 0;
  std::atomic<bool> has_news_ = false;
  std::atomic<bool> trial_ = false;
};

}  // namespace apilb
