// Counters that workers write and any thread reads.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace apilb {

inline constexpr size_t kCacheLine = 64;

// A counter with many writers, for events that happen a few times per connection.
class SharedCounter {
 public:
  void Add(uint64_t amount = 1) { value_.fetch_add(amount, std::memory_order_relaxed); }
  uint64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

template <size_t N>
std::array<uint64_t, N> Values(const std::array<SharedCounter, N>& counters) {
  std::array<uint64_t, N> values{};
  for (size_t i = 0; i < N; ++i) values[i] = counters[i].value();
  return values;
}

template <size_t N>
void AddEach(std::array<SharedCounter, N>& counters, const std::array<uint64_t, N>& amounts) {
  for (size_t i = 0; i < N; ++i) counters[i].Add(amounts[i]);
}

// A count for each value of an enum. `NamesOf(Enum)` gives their names, by which the handover
// carries them.
template <typename Enum>
struct Counts {
  static constexpr const auto& kNames = NamesOf(Enum());

  uint64_t& operator[](Enum which) { return values[static_cast<size_t>(which)]; }
  uint64_t operator[](Enum which) const { return values[static_cast<size_t>(which)]; }
  friend bool operator==(const Counts&, const Counts&) = default;

  std::array<uint64_t, kNames.size()> values{};
};

// The same counts as Counts, which any thread may add to or read.
template <typename Enum>
class SharedCounts {
 public:
  explicit SharedCounts(const Counts<Enum>& start) { AddEach(counters_, start.values); }

  void Add(Enum which) { counters_[static_cast<size_t>(which)].Add(); }
  Counts<Enum> Read() const { return {Values(counters_)}; }

 private:
  std::array<SharedCounter, Counts<Enum>::kNames.size()> counters_;
};

// A counter with one writer, cheap enough for every message.
class WorkerCounter {
 public:
  void Add(uint64_t amount) { value_.store(value() + amount, std::memory_order_relaxed); }
  uint64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

// The bytes that one worker has delivered.
struct Traffic {
  WorkerCounter to_backend;
  WorkerCounter to_client;
};

}  // namespace apilb
