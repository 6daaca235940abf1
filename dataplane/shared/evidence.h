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
  kAborted,  // The connection ended after the backend's answer, as for a refused certificate.
  // The client completed the handshake and left without a request, as a client does that checks the
  // certificate's name only afterwards.
  kUnused,
  kRejected,  // The backend answered with a fatal alert.
  kIgnored,   // The backend did not answer in time.
  kDropped,   // The backend closed without a byte.
};
inline constexpr auto kFateNames = std::to_array<std::string_view>(
    {"completed", "aborted", "unused", "rejected", "ignored", "dropped"});
constexpr const auto& NamesOf(Fate /*any*/) { return kFateNames; }

// A set of clients' IP addresses, each hashed to one of 64 bits. That is enough to tell one client
// from several.
using ClientSet = uint64_t;
ClientSet ClientSetOf(const Address& client);

struct Evidence {
  uint64_t completed() const { return fates[Fate::kCompleted]; }
  uint64_t failed() const;

  Counts<Fate> fates;
  ClientSet served = 0;       // The clients whose handshakes completed.
  ClientSet let_down = 0;     // The clients whose handshakes failed.
  uint64_t answers = 0;       // How many ClientHellos the backend answered.
  Duration answer_time{};     // The total time that those answers took.
  uint64_t kept = 0;          // Connections that outlived their first second.
  uint64_t lossy = 0;         // The kept connections that had retransmitted to the backend by then.
  bool trial_unused = false;  // A trial has been granted, and no client has used it.
};

// Collects one backend's Evidence from the workers for the control thread, which judges it. It also
// answers the few questions on which the Picker and the Dial must act at once. Each Backend has
// one. Thread-safe and lock-free.
class EvidenceCollector {
 public:
  // An answer that takes less is never held against a backend.
  static constexpr Duration kQuickAnswer = std::chrono::milliseconds(100);

  // Each of these three returns whether the control thread should be woken: the note is bad news,
  // and no earlier bad news is waiting for Take.
  bool NoteFate(Fate fate, ClientSet client, Time now);
  bool NoteAnswer(Duration took, Time now);
  bool NoteKept(bool lossy);
  // A connection ended within its first second.
  void NoteBrief(bool reset_by_backend);

  // Whether a failure, a slow answer or a loss waits to be taken.
  bool has_news() const { return has_news_; }
  // Returns and clears the evidence since the last call.
  Evidence Take();

  // Whether the backend's latest connections ended at once. If so, having few connections does not
  // mean that it has spare capacity.
  bool sheds() const { return last_failed() || brief_in_a_row_ >= kManyBrief; }
  bool last_failed() const { return failures_in_a_row_ > 0; }
  // Whether several handshakes have just failed, with no success between.
  bool keeps_failing(Time now) const {
    return failures_in_a_row_ >= kManyFailures && now < failed_at_.load() + kFailuresMatterFor;
  }
  // When the backend last answered a ClientHello, and the longest that its recent answers took.
  Time last_answer() const { return last_answer_; }
  Duration slowest_answer() const { return slowest_answer_; }
  // How long the last answer took, if that answer was recent and slow. Otherwise zero.
  Duration present_delay(Time now) const {
    const Duration took = last_answer_took_;
    return took > kQuickAnswer && now < last_answer() + kDelayMattersFor ? took : Duration::zero();
  }

  // A trial lets one client through to a suspect backend, to see whether it has recovered.
  void set_trial(bool granted) { trial_ = granted; }
  bool TakeTrial() { return trial_ && trial_.exchange(false); }

 private:
  // This is high enough that a backend which keeps a tenth of its clients seldom reaches it.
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
