#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "healthcheck/probe/callbacks.h"

namespace apilb {

// Lets a test sleep until another thread has results for it.
class Doorbell {
 public:
  Notify notify() {
    return [this] {
      const std::lock_guard lock(mutex_);
      ++rings_;
      rung_.notify_all();
    };
  }

  // Takes one ring. False if none comes in 30 s.
  bool Wait() {
    std::unique_lock lock(mutex_);
    if (!rung_.wait_for(lock, std::chrono::seconds(30), [this] { return rings_ > 0; }))
      return false;
    --rings_;
    return true;
  }

 private:
  std::mutex mutex_;
  std::condition_variable rung_;
  int rings_ = 0;
};

}  // namespace apilb
