#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace apilb {

// Seeded choices. The standard distributions differ between libraries, and a seed must replay
// anywhere, so this uses none.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  // SplitMix64.
  uint64_t Roll() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  size_t Below(size_t count) { return Roll() % count; }
  size_t Between(size_t least, size_t most) { return least + Below(most - least + 1); }
  bool Percent(int chance) { return chance > 0 && static_cast<int>(Below(100)) < chance; }
  // From 1 to `most`, with every order of magnitude about as likely.
  size_t Size(size_t most) {
    return Between(1, std::min(most, size_t{2} << Below(std::bit_width(most))));
  }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

 private:
  uint64_t state_;
};

}  // namespace apilb
