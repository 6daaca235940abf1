#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "control/base/log.h"

namespace apilb {

// Carries a Log's lines to the thread that writes them, and holds memory only for those that wait.
// Thread-safe.
class LogQueue {
 public:
  // The thread shares the queue, since one that is stuck on standard error outlives its Log.
  static std::shared_ptr<LogQueue> Start(LogSink sink);
  // Drops what is left, and ends the thread.
  void Stop();

  // `line` ends in its only newline.
  void Push(std::string_view line);
  void Flush(Duration patience);

  uint64_t dropped() const;
  // The lines dropped since the last call. Zero until the reader has caught up.
  uint64_t TakeNewlyDropped();

 private:
  void Run();
  bool Deliver(std::string_view line) const;

  LogSink sink_;
  std::thread thread_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::string waiting_;
  size_t backlog_ = 0;  // Bytes waiting, and those that the thread has taken but not written.
  uint64_t dropped_ = 0;
  uint64_t reported_ = 0;
  bool stopped_ = false;
};

}  // namespace apilb
