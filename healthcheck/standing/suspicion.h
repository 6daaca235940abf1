#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "dataplane/base/clock.h"
#include "dataplane/shared/evidence.h"

namespace apilb {

// Whether one backend fails its clients although its probes pass. It is judged against its peers,
// since scanners abort handshakes everywhere. It does no I/O and reads no clock.
//
// Each kind of trouble has a score: the logarithm of how much likelier its recent clients' fate is
// on a bad backend than on one like its peers (a CUSUM test). A high score convicts. A suspect gets
// a trial client now and then, and a few in a row that fare well clear it.
class Suspicion {
 public:
  // How often to call Judge while it asks for that.
  static constexpr Duration kTick = std::chrono::milliseconds(250);

  enum Trouble : uint8_t { kFailures, kSlowness, kLoss };
  static constexpr auto kTroubleNames =
      std::to_array<std::string_view>({"failures", "slowness", "loss"});
  friend constexpr const auto& NamesOf(Trouble /*any*/) { return kTroubleNames; }

  // What outlasts a reload. The times stay valid across exec.
  struct Snapshot {
    std::string reason;           // Empty unless it is suspect.
    bool by_clients = false;      // They have convicted it, and so only they can clear it.
    int relapses = 0;             // Convictions that came soon after it was cleared.
    Time failed_at = kLongAgo;    // Its conviction, or its last failed trial.
    Trouble trouble = kFailures;  // For which it was convicted.
    // With kFailures: mostly the backend turned ClientHellos down, with an alert, silence or a
    // close. Otherwise mostly its clients gave up, as they do at a bad certificate.
    bool refuses_hellos = false;

    friend bool operator==(const Snapshot&, const Snapshot&) = default;
  };

  // One backend's part in a round.
  struct Case {
    Suspicion* suspicion = nullptr;
    bool in_service = false;  // Active, usable and of the best rank. No other is suspect.
    int priority = 0;
    Evidence evidence;          // Since the last round.
    std::string fresh_failure;  // See Health::Snapshot.
    bool fresh_slow = false;    // Likewise.
    // Until then its peers' fresh checks may only have begun later than its own.
    Time peers_checked_by = kLongAgo;
    bool wants_trial = false;  // The outcome: send it one client.
  };

  Suspicion() = default;
  explicit Suspicion(Snapshot snapshot) : known_(std::move(snapshot)) {}

  // Judges the backends of one pool, `elapsed` after the last round. At most half of those in
  // service become suspect, and one that fails clients takes the place of one that only delays
  // them. Returns whether the next round is due in kTick, even with no news.
  static bool Judge(std::span<Case> cases, Duration elapsed, Time now);

  bool suspect() const { return !known_.reason.empty(); }
  const std::string& reason() const { return known_.reason; }
  const Snapshot& snapshot() const { return known_; }

 private:
  static constexpr size_t kTroubles = kTroubleNames.size();

  // Averages in which each sample fades with those that follow it, and with time.
  struct Average {
    void Add(double total, double count, double fade);
    double mean() const { return weight > 0 ? sum / weight : 0; }
    double sum = 0;
    double weight = 0;
  };
  // Who has been served here, as far as it takes to tell when any but one client last was.
  struct Served {
    void Add(ClientSet clients, Time now);
    Time LastOtherThan(ClientSet client) const { return latest == client ? before_at : latest_at; }
    ClientSet latest = 0;
    Time latest_at = kLongAgo;
    Time before_at = kLongAgo;  // Of the last set that differed from `latest`.
  };
  struct Peers;

  static bool IsShunnedByProbes(const Case& judged, std::span<const Case> cases);
  static bool AwaitsPeers(const Case& judged, Time now);
  void Remember(const Evidence& evidence, double fade);
  void Score(const Evidence& evidence, const Peers& peers, double fade, Time now);
  std::optional<Trouble> Accusation(const Peers& peers, Time now) const;
  Fate CommonestFailure() const;
  std::string Explain(Trouble trouble, const Peers& peers) const;
  void Convict(Trouble trouble, const Peers& peers, Time now);
  bool Try(const Evidence& evidence, const Peers& peers, Time now);
  void Acquit();
  bool only_delays() const { return known_.by_clients && known_.trouble != kFailures; }
  bool clients_give_up() const {
    return known_.by_clients && known_.trouble == kFailures && !known_.refuses_hellos;
  }

  Snapshot known_;
  std::array<Average, kTroubles> recent_;  // Of slowness, the seconds to the first byte.
  double latest_answer_ = 0;               // Those seconds in the last round that had any.
  std::array<double, kTroubles> scores_{};
  Served served_;

  // Since the score for failures left zero.
  Counts<Fate> charges_;
  ClientSet accusers_ = 0;
  ClientSet served_by_peers_ = 0;

  Time trial_offered_at_ = kLongAgo;
  int trials_passed_ = 0;
  uint64_t given_up_in_a_row_ = 0;
  uint64_t clients_elsewhere_ = 0;  // Since `failed_at`.
};

}  // namespace apilb
