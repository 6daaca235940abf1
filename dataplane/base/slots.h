#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace apilb {

// A table of objects that are addressed by number and never move in memory. The table grows in
// small chunks, and reuses the numbers of freed slots. Only one thread may use it.
template <typename T>
class Slots {
 public:
  // Returns the number of an empty slot, which the caller fills.
  uint32_t Take() {
    if (free_.empty()) {
      if (end_ % kChunk == 0) chunks_.push_back(std::make_unique<Chunk>());
      return end_++;
    }
    const uint32_t slot = free_.back();
    free_.pop_back();
    return slot;
  }

  void Free(uint32_t slot) {
    (*this)[slot].reset();
    free_.push_back(slot);
  }

  std::optional<T>& operator[](uint32_t slot) { return (*chunks_[slot / kChunk])[slot % kChunk]; }

  uint32_t end() const { return end_; }  // One more than the highest number ever taken.
  size_t taken() const { return end_ - free_.size(); }

 private:
  static constexpr uint32_t kChunk = 128;
  using Chunk = std::array<std::optional<T>, kChunk>;

  std::vector<std::unique_ptr<Chunk>> chunks_;
  std::vector<uint32_t> free_;
  uint32_t end_ = 0;
};

}  // namespace apilb
