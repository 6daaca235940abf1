#pragma once

#include <atomic>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "dataplane/base/counter.h"

namespace apilb {

// A bounded, lock-free queue from one thread to one other.
template <typename T>
class SpscQueue {
 public:
  explicit SpscQueue(size_t capacity) : items_(capacity) {}

  // Returns false if the queue is full, and then leaves `item` as it was.
  bool Push(T&& item) {
    const size_t pushed = pushed_.load(std::memory_order_relaxed);
    if (pushed - popped_.load(std::memory_order_acquire) == items_.size()) return false;
    items_[pushed % items_.size()] = std::move(item);
    pushed_.store(pushed + 1, std::memory_order_release);
    return true;
  }

  std::optional<T> Pop() {
    const size_t popped = popped_.load(std::memory_order_relaxed);
    if (popped == pushed_.load(std::memory_order_acquire)) return std::nullopt;
    std::optional<T> item = std::move(items_[popped % items_.size()]);
    popped_.store(popped + 1, std::memory_order_release);
    return item;
  }

 private:
  std::vector<T> items_;
  alignas(kCacheLine) std::atomic<size_t> pushed_ = 0;
  alignas(kCacheLine) std::atomic<size_t> popped_ = 0;
};

}  // namespace apilb
