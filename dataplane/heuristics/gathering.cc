#include "dataplane/heuristics/gathering.h"

#include <algorithm>
#include <utility>

namespace apilb {
namespace {

constexpr Duration kStreamLull = std::chrono::milliseconds(50);
constexpr Duration kForgetASetbackAfter = std::chrono::seconds(1);
constexpr uint8_t kMostSetbacks = 4;
// A stream shorter than this many times `gather_after` saves too little to justify the delay that
// its last rest adds.
constexpr uint32_t kWorthwhile = 8;
// A stream whose rests would gather less than this share of `gather_after` saves nothing by them.
constexpr uint32_t kSlowestShare = 16;
// A stream is expected to keep three quarters of its measured rate. It may fall behind that by as
// many bytes as this many rests should gather.
constexpr uint32_t kRestsOfSlack = 4;
constexpr uint64_t kMostCounted = 1 << 28;

}  // namespace

void Gathering::OnRequest() { Lose(/*in_vain=*/state_ != State::kEarning && to_prove_ > 0); }

void Gathering::OnBytes(size_t count, const RelayOptions& options, Time now) {
  if (!resting()) {
    // A lull ends the stream, unless a large read follows it: on a busy host a fast stream arrives
    // in bursts.
    if (now > last_ + kStreamLull && count < options.bulk_threshold) Lose(/*in_vain=*/false);
    last_ = now;
  }
  if (state_ == State::kEarning) return Earn(count, options, now);
  bytes_ -= std::min<size_t>(bytes_, count);
  to_prove_ -= std::min<size_t>(to_prove_, count);
  if (bytes_ > uint64_t{kRestsOfSlack} * rate_ * rest_ / kLongestRest) Lose(/*in_vain=*/true);
}

void Gathering::Earn(size_t count, const RelayOptions& options, Time now) {
  if (bytes_ == 0) {
    since_ = now;
    moves_ = 0;
  }
  if (moves_ < UINT16_MAX) ++moves_;
  for (; setbacks_ > 0 && now >= setback_at_ + kForgetASetbackAfter; --setbacks_)
    setback_at_ += kForgetASetbackAfter;
  bytes_ = std::min(bytes_ + count, kMostCounted);
  if (bytes_ < options.gather_after << 2 * setbacks_ || now < since_ + kLongestRest) return;
  const size_t per_move = bytes_ / moves_;
  rate_ = std::exchange(bytes_, 0) * kLongestRest / (now - since_);
  // A slow stream gathers too little. Reads that are already large gain nothing from a rest, which
  // only lets their bytes drop out of the CPU's cache.
  if (rate_ <= options.gather_after / kSlowestShare || per_move >= options.gather_after / 2) return;
  state_ = State::kEarned;
  to_prove_ = kWorthwhile * options.gather_after;
  // A rest lasts no longer than two chunks take to gather, so that a fast stream keeps both peers
  // busy.
  rest_ = kLongestRest * std::min<uint64_t>(2 * options.bulk_chunk, rate_) / rate_;
  // A stream that fills half a chunk at every rest is quick enough, whatever its bursts were.
  rate_ = std::min<uint64_t>(
      rate_, options.bulk_chunk / 2 * kLongestRest / std::max<Duration>(rest_, Duration(1)) + 1);
}

void Gathering::BeginRest(Time now) {
  state_ = State::kResting;
  last_ = now;
}

void Gathering::EndRest(Time now) {
  state_ = State::kEarned;
  last_ = now;
  bytes_ += uint64_t{rate_} * 3 / 4 * rest_ / kLongestRest;
}

void Gathering::Lose(bool in_vain) {
  if (in_vain) {
    setbacks_ = std::min<uint8_t>(setbacks_ + 1, kMostSetbacks);
    setback_at_ = last_;
  }
  state_ = State::kEarning;
  bytes_ = 0;
}

}  // namespace apilb
