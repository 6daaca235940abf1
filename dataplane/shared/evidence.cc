#include "dataplane/shared/evidence.h"

#include <algorithm>
#include <numeric>

namespace apilb {

ClientSet ClientSetOf(const Address& client) { return ClientSet{1} << client.HashOfIp() % 64; }

uint64_t Evidence::failed() const {
  return std::accumulate(fates.values.begin(), fates.values.end(), uint64_t{0}) - completed();
}

bool EvidenceCollector::NoteFate(Fate fate, ClientSet client, Time now) {
  const bool completed = fate == Fate::kCompleted;
  (completed ? served_ : let_down_) |= client;
  ++fates_[static_cast<size_t>(fate)];
  if (completed) {
    failures_in_a_row_ = 0;
    return false;
  }
  // Health checkers leave unused connections all day, which must not send clients to a backup.
  const uint32_t most = fate == Fate::kUnused ? 1 : kManyFailures;
  if (failures_in_a_row_ < most) ++failures_in_a_row_;
  if (fate != Fate::kUnused) failed_at_ = now;
  return RaiseNews();
}

bool EvidenceCollector::NoteAnswer(Duration took, Time now) {
  answer_time_ += took.count();
  ++answers_;
  last_answer_ = now;
  last_answer_took_ = took;
  slowest_answer_ = std::max(took, slowest_answer() * 7 / 8);
  return took > kQuickAnswer && RaiseNews();
}

bool EvidenceCollector::NoteKept(bool lossy) {
  brief_in_a_row_ = 0;
  ++kept_;
  if (!lossy) return false;
  ++lossy_;
  return RaiseNews();
}

void EvidenceCollector::NoteBrief(bool reset_by_backend) {
  if (brief_in_a_row_ < kManyBrief) brief_in_a_row_ += reset_by_backend ? kManyBrief : 1;
}

Evidence EvidenceCollector::Take() {
  has_news_ = false;
  Evidence evidence{.trial_unused = trial_};
  for (size_t i = 0; i < fates_.size(); ++i) evidence.fates.values[i] = fates_[i].exchange(0);
  evidence.served = served_.exchange(0);
  evidence.let_down = let_down_.exchange(0);
  evidence.answers = answers_.exchange(0);
  evidence.answer_time = Duration(answer_time_.exchange(0));
  evidence.lossy = lossy_.exchange(0);
  evidence.kept = std::max(kept_.exchange(0), evidence.lossy);
  return evidence;
}

}  // namespace apilb
