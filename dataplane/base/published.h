#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "dataplane/base/counter.h"

namespace apilb {

// Passes an immutable value from one writer thread to a fixed number of reader threads, which never
// lock or wait. The writer replaces the value as a whole. Each reader announces the value that it
// is reading (a hazard pointer), and the writer frees an old value once no reader announces it.
template <typename Value>
class Published {
 public:
  // Starts with the default value.
  explicit Published(int readers)
      : owned_(std::make_unique<Value>()), current_(owned_.get()), readers_(readers) {}

  // Replaces the value, and returns once no reader can see the previous one.
  void Publish(Value value) {
    const auto previous = std::exchange(owned_, std::make_unique<Value>(std::move(value)));
    current_.store(owned_.get());
    for (const Reader& reader : readers_) {
      // A read is over in nanoseconds, unless its thread has lost the CPU, perhaps to this one.
      while (reader.hazard.load() == previous.get()) {
        std::this_thread::sleep_for(std::chrono::microseconds(10));
      }
    }
  }
  // The current value. Only the writer may call this.
  const Value& latest() const { return *owned_; }

  // A reader's access to the current value, which stays alive for as long as the View does. Publish
  // waits for Views, so hold one only for a moment. `reader` is the calling thread's index, and
  // each reader may hold only one View of a Published at a time.
  class View {
   public:
    View(Published& published, int reader) : hazard_(published.readers_[reader].hazard) {
      // If the value is still current after it was announced, the writer will see the announcement.
      do {
        value_ = published.current_.load();
        hazard_.store(value_);
      } while (value_ != published.current_.load());
    }
    View(const View&) = delete;
    View& operator=(const View&) = delete;
    ~View() { hazard_.store(nullptr, std::memory_order_release); }

    const Value& operator*() const { return *value_; }
    const Value* operator->() const { return value_; }

   private:
    std::atomic<const Value*>& hazard_;
    const Value* value_;
  };

 private:
  struct alignas(kCacheLine) Reader {
    std::atomic<const Value*> hazard = nullptr;
  };

  std::unique_ptr<const Value> owned_;
  std::atomic<const Value*> current_;
  std::vector<Reader> readers_;
};

}  // namespace apilb
