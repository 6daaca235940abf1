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

// Decides whether one backend is "suspect": it fails its clients although its probes pass. The
// backend is compared with its peers, the pool's other backends in service, because some clients,
// such as scanners, abort handshakes everywhere.
//
// Each kind of Trouble has a score, which is the logarithm of how much likelier the outcomes of
// recent clients are on a bad backend than on one like its peers (a CUSUM test). A high score
// "convicts" the backend, which makes it suspect. A suspect gets a trial client now and then, and
// is cleared when a few in a row succeed. Failing fresh checks can also make a backend suspect,
// until they pass again.
//
// The control thread keeps one for each backend. It does no I/O and reads no clock.
class Suspicion {
 public:
  // The time between calls of Judge for as long as it returns true.
  static constexpr Duration kTick = std::chrono::milliseconds(250);

  // What clients suffer: failed handshakes, slow first answers, or lost packets.
  enum Trouble : uint8_t { kFailures, kSlowness, kLoss };
  static constexpr auto kTroubleNames =
      std::to_array<std::string_view>({"failures", "slowness", "loss"});
  friend constexpr const auto& NamesOf(Trouble /*any*/) { return kTroubleNames; }

  // What outlasts a reload. The times stay valid across exec.
  struct Snapshot {
    std::string reason;       // Why the backend is suspect. Empty if it is not.
    bool by_clients = false;  // Clients' outcomes convicted the backend, so probes cannot clear it.
    int relapses = 0;         // How many convictions came soon after the previous one.
    Time failed_at = kLongAgo;    // The time of the conviction, or of the last failed trial.
    Trouble trouble = kFailures;  // What the backend was convicted of.
    // With kFailures: mostly the backend turned ClientHellos down, with an alert, silence or a
    // close. Otherwise mostly its clients gave up, as they do at a bad certificate.
    bool refuses_hellos = false;

    friend bool operator==(const Snapshot&, const Snapshot&) = default;
  };

  // The input and output for one backend in a round, which is one call of Judge.
  struct Case {
    Suspicion* suspicion = nullptr;
    // Active, usable and of the best rank. Only such a backend can be suspect.
    bool in_service = false;
    int priority = 0;
    Evidence evidence;          // What the backend's clients have met since the last round.
    std::string fresh_failure;  // Copied from Health::Snapshot.
    bool fresh_slow = false;    // Copied from Health::Snapshot.
    // By this time the peers have had fresh checks too. Until then, slow fresh checks are not held
    // against this backend, since an overload of all may just have been noticed here first.
    Time peers_checked_by = kLongAgo;
    bool wants_trial = false;  // Set by Judge: send the backend one trial client.
  };

  Suspicion() = default;
  explicit Suspicion(Snapshot snapshot) : known_(std::move(snapshot)) {}

  // Judges the backends of one pool, `elapsed` after the last round. At most half of those in
  // service can be suspect. At that limit, a backend that fails clients takes the place of one that
  // only delays them. Returns whether another round is needed after kTick, even without new
  // evidence.
  static bool Judge(std::span<Case> cases, Duration elapsed, Time now);

  bool suspect() const { return !known_.reason.empty(); }
  const std::string& reason() const { return known_.reason; }
  const Snapshot& snapshot() const { return known_; }

 private:
  static constexpr size_t kTroubles = kTroubleNames.size();

  // A moving average, in which a sample's weight decays with later samples and with time.
  struct Average {
    void Add(double total, double count, double fade);
    double mean() const { return weight > 0 ? sum / weight : 0; }
    double sum = 0;
    double weight = 0;
  };
  // Remembers just enough to tell when this backend last served any client other than a given one.
  struct Served {
    void Add(ClientSet clients, Time now);
    Time LastOtherThan(ClientSet client) const { return latest == client ? before_at : latest_at; }
    ClientSet latest = 0;
    Time latest_at = kLongAgo;
    Time before_at = kLongAgo;  // When a set of clients other than `latest` was last served.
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
  // By Trouble: the share that failed, the seconds to the first byte, and the share with loss.
  std::array<Average, kTroubles> recent_;
  // The mean seconds to the first byte, in the last round that had answers.
  double latest_answer_ = 0;
  std::array<double, kTroubles> scores_{};
  Served served_;

  // Since the score for kFailures was last near zero: how handshakes ended here, which clients
  // failed here, and which clients the peers served.
  Counts<Fate> charges_;
  ClientSet accusers_ = 0;
  ClientSet served_by_peers_ = 0;

  Time trial_offered_at_ = kLongAgo;
  int trials_passed_ = 0;
  uint64_t given_up_in_a_row_ = 0;
  uint64_t clients_elsewhere_ = 0;  // Clients that the peers have served since `failed_at`.
};

}  // namespace apilb
