#include "control/base/log_queue.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "dataplane/base/thread.h"

namespace apilb {
namespace {

bool WriteToStandardError(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(STDERR_FILENO, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd writable{.fd = STDERR_FILENO, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::shared_ptr<LogQueue> LogQueue::Start(LogSink sink) {
  auto queue = std::make_shared<LogQueue>();
  queue->sink_ = std::move(sink);
  // Without a thread the lines are dropped, and the Server soon fails for the same reason.
  queue->thread_ = StartThread("apilb-log", [queue] { queue->Run(); }).value_or(std::thread());
  return queue;
}

void LogQueue::Stop() {
  std::unique_lock lock(mutex_);
  stopped_ = true;
  // A sink may refer to things that die with the Log. Standard error does not.
  const bool abandon = backlog_ > 0 && !sink_;
  lock.unlock();
  changed_.notify_all();
  if (thread_.joinable()) abandon ? thread_.detach() : thread_.join();
}

void LogQueue::Push(std::string_view line) {
  const std::lock_guard lock(mutex_);
  if (backlog_ + line.size() > kMaxLogBacklog) {
    ++dropped_;
    return;
  }
  waiting_.append(line);
  backlog_ += line.size();
  changed_.notify_all();
}

void LogQueue::Flush(Duration patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [this] { return backlog_ == 0; });
}

uint64_t LogQueue::dropped() const {
  const std::lock_guard lock(mutex_);
  return dropped_;
}

uint64_t LogQueue::TakeNewlyDropped() {
  const std::lock_guard lock(mutex_);
  if (backlog_ > kMaxLogBacklog / 2) return 0;
  return dropped_ - std::exchange(reported_, dropped_);
}

void LogQueue::Run() {
  std::unique_lock lock(mutex_);
  while (!stopped_) {
    changed_.wait(lock, [this] { return stopped_ || !waiting_.empty(); });
    const std::string batch = std::exchange(waiting_, {});
    for (std::string_view rest = batch; !rest.empty() && !stopped_;) {
      // One write for each line keeps it whole in a pipe that others write to.
      const std::string_view line = rest.substr(0, rest.find('\n') + 1);
      rest.remove_prefix(line.size());
      lock.unlock();
      const bool delivered = Deliver(line);
      lock.lock();
      backlog_ -= line.size();
      if (!delivered) {
        ++dropped_;
        ++reported_;  // There is nobody to tell.
      }
    }
    changed_.notify_all();
  }
}

bool LogQueue::Deliver(std::string_view line) const {
  if (!sink_) return WriteToStandardError(line);
  sink_(line.substr(0, line.size() - 1));
  return true;
}

}  // namespace apilb
