#include "healthcheck/suspicion.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/str_cat.h"

namespace apilb {
namespace {

// A backend like its peers reaches this about once in e^12 = 160,000 clients at worst. Where the
// peers fail none, four failures do.
constexpr double kConviction = 12;
// It takes three rounds to convict, so a stall or the start of a scan does not.
constexpr double kMostInARound = 5;
// Peers are taken to fail at least this share.
constexpr double kLeastRate = 0.02;
constexpr double kSamplesRemembered = 32;
constexpr Duration kHalfLife = std::chrono::minutes(1);
constexpr Duration kSuccessCountsFor = std::chrono::seconds(20);
// Slow is this many times the peers' time to the first byte.
constexpr double kSlowFactor = 4;

// A trial is due after so many clients have been served elsewhere, or so much time. Each relapse
// doubles both.
constexpr uint64_t kClientsPerTrial = 50;
constexpr Duration kLongestTrialGap = std::chrono::seconds(12);
constexpr Duration kShortestTrialGap = std::chrono::seconds(2);
// A trial client that shows nothing in this time spoke no TLS.
constexpr Duration kTrialPatience = std::chrono::seconds(2);
constexpr double kTrialChance = 0.05;
constexpr int kTrialsToPass = 3;
constexpr int kMostRelapses = 5;
constexpr Duration kRelapseWithin = std::chrono::minutes(15);
// Without clients nothing could clear it.
constexpr Duration kLapse = std::chrono::minutes(2);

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

// The other backends in service that are not suspect. Speed and loss are compared only within a
// priority, since a backup may well be far away.
struct Suspicion::Peers {
  Peers(const Case& judged, std::span<const Case> cases) {
    for (const Case& other : cases) {
      if (&other == &judged || !other.in_service || other.suspicion->suspect()) continue;
      served |= other.evidence.served;
      failed += other.evidence.failed();
      clients += other.evidence.failed() + other.evidence.completed();
      for (const Trouble trouble : {kFailures, kSlowness, kLoss}) {
        if (trouble != kFailures && other.priority != judged.priority) continue;
        recent[trouble].sum += other.suspicion->recent_[trouble].sum;
        recent[trouble].weight += other.suspicion->recent_[trouble].weight;
      }
    }
  }

  bool known(Trouble trouble) const { return recent[trouble].weight >= 1; }
  double mean(Trouble trouble) const {
    return known(trouble) ? recent[trouble].sum / recent[trouble].weight : 0;
  }
  // This round counts in full, so that the start of a scan is not held against anybody.
  double failure_rate() const {
    return std::max(mean(kFailures), clients > 0 ? static_cast<double>(failed) / clients : 0);
  }
  bool FindSlow(const Evidence& evidence) const {
    const double limit =
        std::max(InSeconds(EvidenceCollector::kQuickAnswer), kSlowFactor * mean(kSlowness));
    return known(kSlowness) && evidence.answers > 0 &&
           InSeconds(evidence.answer_time) > limit * evidence.answers;
  }

  std::array<Average, kTroubles> recent;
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

  bool busy = false;
  for (Case& each : cases) {
    if (!each.in_service) continue;
    Suspicion& self = *each.suspicion;
    const Peers peers(each, cases);
    const bool was_suspect = self.suspect();
    if (!each.fresh_failure.empty() && (was_suspect || room > 0)) {
      // The probes will see it recover, so no client need be risked.
      self.Acquit();
      self.known_.reason = each.fresh_failure;
    } else if (self.known_.by_clients) {
      each.wants_trial = self.Try(each.evidence, peers, now);
    } else {
      self.known_.reason.clear();
      self.Score(each.evidence, peers, fade, now);
      std::string reason = was_suspect || room > 0 ? self.Accusation(peers, now) : "";
      if (!reason.empty()) self.Convict(std::move(reason), now);
    }
    room += was_suspect - self.suspect();
    busy |= self.known_.by_clients || each.evidence.failed() > 0 ||
            std::ranges::max(self.scores_) >= kMostInARound;
  }
  return busy;
}

void Suspicion::Remember(const Evidence& evidence, double fade) {
  recent_[kFailures].Add(evidence.failed(), evidence.failed() + evidence.completed(), fade);
  recent_[kSlowness].Add(InSeconds(evidence.answer_time), evidence.answers, fade);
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

  if (scores_[kFailures] < 1 && evidence.failed() == 0) {
    charges_ = {};
    accusers_ = served_by_peers_ = 0;
    other_served_at_ = kLongAgo;
    return;
  }
  for (size_t i = 0; i < charges_.values.size(); ++i)
    charges_.values[i] += evidence.fates.values[i];
  accusers_ |= evidence.let_down;
  if ((evidence.served & ~accusers_) != 0) other_served_at_ = now;
  served_by_peers_ |= peers.served;
}

// Empty if there is none.
std::string Suspicion::Accusation(const Peers& peers, Time now) const {
  const auto own = [this](Trouble trouble) {
    return recent_[trouble].sum / recent_[trouble].weight;
  };
  // On a node all clients have one address. So one is believed, if it is served elsewhere and no
  // other is served here.
  const bool credible =
      std::has_single_bit(accusers_)
          ? (served_by_peers_ & accusers_) != 0 && now >= other_served_at_ + kSuccessCountsFor
          : served_by_peers_ != 0;
  if (scores_[kFailures] >= kConviction && credible && own(kFailures) > peers.failure_rate()) {
    const auto count = [this](Fate fate) { return charges_[fate]; };
    switch (std::ranges::max(
        {Fate::kAborted, Fate::kUnused, Fate::kRejected, Fate::kIgnored, Fate::kDropped}, {},
        count)) {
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
  if (scores_[kSlowness] >= kConviction) {
    return absl::StrCat("its handshakes are slow, where other backends answer in ",
                        Milliseconds(peers.mean(kSlowness)));
  }
  if (scores_[kLoss] >= kConviction)
    return "packets to it are lost far more often than to other backends";
  return "";
}

void Suspicion::Convict(std::string reason, Time now) {
  const bool relapse = known_.failed_at + kRelapseWithin > now;
  known_ = {.reason = std::move(reason),
            .by_clients = true,
            .relapses = relapse ? std::clamp(known_.relapses, 0, kMostRelapses - 1) + 1 : 0,
            .failed_at = now};
  trials_passed_ = 0;
  clients_elsewhere_ = 0;
}

// Returns whether a trial is due.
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
    // What completes sooner was under way before, and is no trial.
    trials_passed_ += static_cast<int>(std::min<uint64_t>(evidence.completed(), kTrialsToPass));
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
  // What it did as a suspect must not be the measure of its peers.
  if (suspect()) recent_ = {};
  known_.reason.clear();
  known_.by_clients = false;
  scores_ = {};
}

}  // namespace apilb
