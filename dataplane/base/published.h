#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "dataplane/base/counter.h"

namespace apilb {

// The current one of a series of immutable values, for one writer and a fixed number of lock-free
// readers. Each reader announces the value that it is reading (a hazard pointer), and the writer
// frees a value that nobody announces.
template <typename Value>
class Published {
 public:
  // Starts with the default value.
  explicit Published(int readers)
      : owned_(std::make_unique<Value>()), current_(owned_.get()), readers_(readers) {}

  // Returns once no reader can see the previous value.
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
  // For the writer.
  const Value& latest() const { return *owned_; }

  // Keeps the current value alive. Publish waits for it, so hold it only for a moment. A reader has
  // one View of it at a time.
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
