#include "healthcheck/standing/suspicion.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/str_cat.h"

namespace apilb {
namespace {

// The score that convicts. A backend that is like its peers reaches it about once in e^12 = 160,000
// clients at worst. If the peers fail no clients, four failures reach it.
constexpr double kConviction = 12;
// The evidence needed that the peers fail fewer clients. Peers that are no better reach it by
// chance about once in e^8 = 3,000 times.
constexpr double kPeersBetter = 8;
// The most that one round adds to a score. A conviction thus takes three rounds, so a brief stall
// or the start of a scan cannot cause one.
constexpr double kMostInARound = 5;
// Peers are taken to fail at least this share.
constexpr double kLeastRate = 0.02;
constexpr double kSamplesRemembered = 32;
constexpr Duration kHalfLife = std::chrono::minutes(1);
constexpr Duration kSuccessCountsFor = std::chrono::seconds(20);
// A backend is slow if its time to the first byte is this many times that of its peers.
constexpr double kSlowFactor = 4;

// A trial is due after so many clients have been served elsewhere, or so much time. Each relapse
// doubles both.
constexpr uint64_t kClientsPerTrial = 50;
constexpr Duration kLongestTrialGap = std::chrono::seconds(12);
constexpr Duration kShortestTrialGap = std::chrono::seconds(2);
// A trial client that shows nothing in this time is given up on.
constexpr Duration kTrialPatience = std::chrono::seconds(2);
constexpr double kTrialChance = 0.05;
constexpr int kTrialsToPass = 3;
constexpr int kMostRelapses = 5;
constexpr Duration kRelapseWithin = std::chrono::minutes(15);
// A suspicion ends this long after a trial became due, since without clients nothing else could
// clear it.
constexpr Duration kLapse = std::chrono::minutes(2);

// How badly a backend's fresh checks go: 0 if they pass, 1 if they are slow and 2 if they break. A
// slow handshake may be mere load, and may still serve a client.
int FreshHarm(const Suspicion::Case& judged) {
  if (judged.fresh_failure.empty()) return 0;
  return judged.fresh_slow ? 1 : 2;
}

double InSeconds(Duration span) { return std::chrono::duration<double>(span).count(); }

// The evidence that a backend has halved the peers' rate of success.
double LogLikelihood(double bad, double good, double peers_rate) {
  const double usual = std::clamp(peers_rate, kLeastRate, 1 - kLeastRate);
  const double feared = (1 + usual) / 2;
  return bad * std::log(feared / usual) + good * std::log((1 - feared) / (1 - usual));
}

std::string Milliseconds(double seconds) {
  return absl::StrCat(std::lround(seconds * 1000), " ms");
}

}  // namespace

void Suspicion::Average::Add(double total, double count, double fade) {
  const double kept = fade * std::exp(-count / kSamplesRemembered);
  const double share = count > kSamplesRemembered ? kSamplesRemembered / count : 1;
  sum = sum * kept + total * share;
  weight = weight * kept + count * share;
}

void Suspicion::Served::Add(ClientSet clients, Time now) {
  if (clients == 0) return;
  if (clients != latest) before_at = latest_at;
  latest = clients;
  latest_at = now;
}

// The combined evidence of the other backends in service. A suspect among them is left out for the
// trouble that it is suspected of, and altogether if it fails clients. Speed and loss are compared
// only within a priority, since a backup may well be far away.
struct Suspicion::Peers {
  Peers(const Case& judged, std::span<const Case> cases) {
    for (const Case& other : cases) {
      const bool suspect = other.suspicion->suspect();
      if (&other == &judged || !other.in_service) continue;
      if (suspect && !other.suspicion->only_delays()) continue;
      served |= other.evidence.served;
      failed += other.evidence.failed();
      clients += other.evidence.failed() + other.evidence.completed();
      const bool alike = !suspect && other.priority == judged.priority;
      if (alike) latest_answers.Add(other.suspicion->latest_answer_, 1, 1);
      for (const Trouble trouble : {kFailures, kSlowness, kLoss}) {
        if (trouble != kFailures && !alike) continue;
        recent[trouble].sum += other.suspicion->recent_[trouble].sum;
        recent[trouble].weight += other.suspicion->recent_[trouble].weight;
      }
    }
  }

  bool known(Trouble trouble) const { return recent[trouble].weight >= 1; }
  double mean(Trouble trouble) const { return known(trouble) ? recent[trouble].mean() : 0; }
  // This round counts in full, so that the start of a scan is not held against anybody.
  double failure_rate() const {
    return std::max(mean(kFailures), clients > 0 ? static_cast<double>(failed) / clients : 0);
  }
  // Whether the peers have had enough clients to show that their failure rate is below `rate`.
  // Backups may have had hardly any.
  bool FailFewerThan(double rate) const {
    const double theirs = std::clamp(failure_rate(), kLeastRate / 2, 1 - kLeastRate);
    rate = std::min(rate, 1 - kLeastRate);
    if (theirs >= rate) return false;
    const double each =
        theirs * std::log(theirs / rate) + (1 - theirs) * std::log((1 - theirs) / (1 - rate));
    return recent[kFailures].weight * each >= kPeersBetter;
  }
  // Whether `evidence` is slow compared with the peers. Their latest answers count in full, so that
  // the start of an overload of all is not held against one backend.
  bool FindSlow(const Evidence& evidence) const {
    const double limit = std::max(InSeconds(EvidenceCollector::kQuickAnswer),
                                  kSlowFactor * std::max(mean(kSlowness), latest_answers.mean()));
    return known(kSlowness) && evidence.answers > 0 &&
           InSeconds(evidence.answer_time) > limit * evidence.answers;
  }

  std::array<Average, kTroubles> recent;
  Average latest_answers;
  // In this round.
  ClientSet served = 0;
  uint64_t failed = 0;
  uint64_t clients = 0;
};

bool Suspicion::Judge(std::span<Case> cases, Duration elapsed, Time now) {
  const double fade = std::exp2(-InSeconds(elapsed) / InSeconds(kHalfLife));
  int room = static_cast<int>(std::ranges::count_if(cases, &Case::in_service)) / 2;
  for (Case& each : cases) {
    Suspicion& self = *each.suspicion;
    self.Remember(each.evidence, fade);
    if (!each.in_service || (self.suspect() && room == 0)) self.Acquit();
    if (self.suspect()) --room;
  }

  const auto make_room = [&](const Case& accused, Trouble trouble) {
    for (Case& other : cases) {
      if (room > 0 || trouble != kFailures) break;
      const bool slow_for_probes =
          other.suspicion->suspect() && !other.suspicion->known_.by_clients && other.fresh_slow;
      const bool yields =
          other.suspicion->only_delays() || (slow_for_probes && !accused.fresh_slow);
      if (!yields) continue;
      other.suspicion->Acquit();
      other.wants_trial = false;
      ++room;
    }
    return room > 0;
  };

  bool busy = false;
  for (Case& each : cases) {
    if (!each.in_service) continue;
    Suspicion& self = *each.suspicion;
    const Peers peers(each, cases);
    const bool was_suspect = self.suspect();
    const bool awaits_peers = AwaitsPeers(each, now);
    if (!awaits_peers && IsShunnedByProbes(each, cases) &&
        (was_suspect || make_room(each, kFailures))) {
      // The probes will see it recover, so no client need be risked.
      self.Acquit();
      self.known_.reason = each.fresh_failure;
    } else if (self.known_.by_clients) {
      each.wants_trial = self.Try(each.evidence, peers, now);
    } else {
      self.known_.reason.clear();
      self.Score(each.evidence, peers, fade, now);
      const std::optional<Trouble> trouble = self.Accusation(peers, now);
      if (trouble && (was_suspect || make_room(each, *trouble))) self.Convict(*trouble, peers, now);
    }
    room += was_suspect - self.suspect();
    busy |= awaits_peers || self.known_.by_clients || each.evidence.failed() > 0 ||
            std::ranges::max(self.scores_) >= kMostInARound;
  }
  return busy;
}

// Whether failing fresh checks make the backend suspect. They do only if its clients would then go
// to a better backend. In an even overload all fresh checks time out, and avoiding one backend
// would burden the rest.
bool Suspicion::IsShunnedByProbes(const Case& judged, std::span<const Case> cases) {
  if (judged.fresh_failure.empty()) return false;
  // The end of a slow spell would not show that a certificate has been repaired.
  if (judged.fresh_slow && judged.suspicion->clients_give_up()) return false;
  int in_service = 0;
  int before_backups = 0;
  bool better_backup = false;
  for (const Case& other : cases) {
    if (!other.in_service) continue;
    const bool backup = other.priority > judged.priority;
    ++in_service;
    before_backups += !backup;
    const bool fails_clients =
        other.suspicion->known_.by_clients && !other.suspicion->only_delays();
    if (fails_clients || FreshHarm(other) >= FreshHarm(judged)) continue;
    if (!backup) return true;
    better_backup = true;
  }
  // Only a backup is better. A client's first attempt reaches a backup only once all backends of
  // better priority are suspect, so a slow backend is avoided only if all of those can be. Avoiding
  // a broken backend always helps, since a replayed ClientHello then reaches the backup sooner.
  return better_backup && (!judged.fresh_slow || before_backups <= in_service / 2);
}

// Whether to wait for the peers' fresh checks. An overload of all backends shows in one backend's
// checks first. Avoiding each in turn would leave gaps in its answers, and such gaps make workers
// start hedged attempts.
bool Suspicion::AwaitsPeers(const Case& judged, Time now) {
  return FreshHarm(judged) == 1 && !judged.suspicion->suspect() && now < judged.peers_checked_by;
}

void Suspicion::Remember(const Evidence& evidence, double fade) {
  recent_[kFailures].Add(evidence.failed(), evidence.failed() + evidence.completed(), fade);
  recent_[kSlowness].Add(InSeconds(evidence.answer_time), evidence.answers, fade);
  if (evidence.answers > 0) latest_answer_ = InSeconds(evidence.answer_time) / evidence.answers;
  recent_[kLoss].Add(evidence.lossy, evidence.kept, fade);
}

void Suspicion::Score(const Evidence& evidence, const Peers& peers, double fade, Time now) {
  const auto add = [&](Trouble trouble, uint64_t bad, uint64_t all, double peers_rate) {
    const double gain = std::min(LogLikelihood(bad, all - bad, peers_rate), kMostInARound);
    scores_[trouble] = std::clamp(scores_[trouble] * fade + gain, 0.0, kConviction + kMostInARound);
  };
  add(kFailures, evidence.failed(), evidence.failed() + evidence.completed(), peers.failure_rate());
  add(kSlowness, peers.FindSlow(evidence) ? evidence.answers : 0, evidence.answers, 0);
  add(kLoss, peers.known(kLoss) ? evidence.lossy : 0, evidence.kept, peers.mean(kLoss));
  served_.Add(evidence.served, now);

  if (scores_[kFailures] < 1 && evidence.failed() == 0) {
    charges_ = {};
    accusers_ = served_by_peers_ = 0;
    return;
  }
  for (size_t i = 0; i < charges_.values.size(); ++i)
    charges_.values[i] += evidence.fates.values[i];
  accusers_ |= evidence.let_down;
  served_by_peers_ |= peers.served;
}

std::optional<Suspicion::Trouble> Suspicion::Accusation(const Peers& peers, Time now) const {
  // On a node all clients have one address. So failures from a single address count, provided that
  // the peers serve that address and this backend has lately served no other.
  const bool credible = std::has_single_bit(accusers_)
                            ? (served_by_peers_ & accusers_) != 0 &&
                                  now >= served_.LastOtherThan(accusers_) + kSuccessCountsFor
                            : served_by_peers_ != 0;
  const Evidence charged{.fates = charges_};
  const double rate =
      std::max(recent_[kFailures].mean(),
               charged.failed() / std::max<double>(charged.failed() + charged.completed(), 1));
  if (scores_[kFailures] >= kConviction && credible && peers.FailFewerThan(rate)) {
    return kFailures;
  }
  if (scores_[kSlowness] >= kConviction) return kSlowness;
  if (scores_[kLoss] >= kConviction) return kLoss;
  return std::nullopt;
}

Fate Suspicion::CommonestFailure() const {
  const auto rarer = [this](Fate one, Fate other) { return charges_[one] < charges_[other]; };
  return std::max({Fate::kAborted, Fate::kUnused, Fate::kRejected, Fate::kIgnored, Fate::kDropped},
                  rarer);
}

std::string Suspicion::Explain(Trouble trouble, const Peers& peers) const {
  if (trouble == kSlowness) {
    return absl::StrCat("its handshakes are slow, where other backends answer in ",
                        Milliseconds(peers.mean(kSlowness)));
  }
  if (trouble == kLoss) return "packets to it are lost far more often than to other backends";
  switch (CommonestFailure()) {
    case Fate::kRejected:
      return "it answers with an alert ClientHellos that other backends accept";
    case Fate::kIgnored:
      return "it leaves ClientHellos unanswered that other backends answer";
    case Fate::kDropped:
      return "it closes on ClientHellos that other backends answer";
    default:
      return "clients give up their handshakes here and not elsewhere; check its certificate's "
             "dates and names";
  }
}

void Suspicion::Convict(Trouble trouble, const Peers& peers, Time now) {
  const bool relapse = known_.failed_at + kRelapseWithin > now;
  const Fate commonest = CommonestFailure();
  known_ = {.reason = Explain(trouble, peers),
            .by_clients = true,
            .relapses = relapse ? std::clamp(known_.relapses, 0, kMostRelapses - 1) + 1 : 0,
            .failed_at = now,
            .trouble = trouble,
            .refuses_hellos = commonest != Fate::kAborted && commonest != Fate::kUnused};
  trials_passed_ = 0;
  clients_elsewhere_ = 0;
}

// Applies the outcomes of trial clients to a convicted backend. Returns whether another trial is
// due.
bool Suspicion::Try(const Evidence& evidence, const Peers& peers, Time now) {
  // Where clients give up on the peers too, it takes more of them in a row to fail a trial.
  const uint64_t given_up = evidence.fates[Fate::kAborted] + evidence.fates[Fate::kUnused];
  given_up_in_a_row_ = evidence.completed() > 0 ? 0 : given_up_in_a_row_ + given_up;
  const bool beyond_chance = std::pow(peers.failure_rate(), given_up_in_a_row_) < kTrialChance;
  clients_elsewhere_ += peers.clients - peers.failed;
  if (evidence.failed() > given_up || (given_up > 0 && beyond_chance) || peers.FindSlow(evidence) ||
      evidence.lossy > 0) {
    given_up_in_a_row_ = 0;
    known_.failed_at = now;
    trials_passed_ = 0;
    clients_elsewhere_ = 0;
  } else if (now >= known_.failed_at + kShortestTrialGap) {
    // A handshake that completes sooner began before the failure, and is no trial. Loss is judged
    // by connections that have lasted a second, since it shows only then.
    const uint64_t passed = known_.trouble == kLoss ? evidence.kept : evidence.completed();
    trials_passed_ += static_cast<int>(std::min<uint64_t>(passed, kTrialsToPass));
  }
  const int backoff = 1 << std::clamp(known_.relapses, 0, kMostRelapses);
  const Duration waited = now - known_.failed_at;
  if (trials_passed_ >= kTrialsToPass || waited >= kLapse + kLongestTrialGap * backoff) {
    Acquit();
    return false;
  }
  const bool due =
      waited >= kLongestTrialGap * backoff ||
      (waited >= kShortestTrialGap * backoff && clients_elsewhere_ >= kClientsPerTrial * backoff);
  const bool under_way = !evidence.trial_unused && evidence.failed() + evidence.completed() == 0 &&
                         now < trial_offered_at_ + kTrialPatience;
  if (!due || under_way) return false;
  trial_offered_at_ = now;
  return true;
}

void Suspicion::Acquit() {
  // Forget a suspect's averages, or its peers would be compared with its bad spell.
  if (suspect()) {
    recent_ = {};
    latest_answer_ = 0;
  }
  known_.reason.clear();
  known_.by_clients = false;
  scores_ = {};
}

}  // namespace apilb
