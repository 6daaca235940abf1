#include "control/runtime/control_thread.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "control/base/result.h"
#include "dataplane/base/thread.h"

namespace apilb {

ControlThread::ControlThread() : wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

absl::Status ControlThread::Start(std::function<Sleep(Time)> turn) {
  if (!wakeup_.valid()) return absl::ResourceExhaustedError("out of file descriptors");
  APILB_ASSIGN_OR_RETURN(
      thread_, StartThread("apilb-control", [this, turn = std::move(turn)] { Run(turn); }));
  return absl::OkStatus();
}

void ControlThread::Release() {
  const Lock held = lock();
  released_ = true;
  turned_.notify_all();
}

void ControlThread::Stop() {
  if (!thread_.joinable()) return;
  {
    const Lock held = lock();
    stopping_ = true;
  }
  turned_.notify_all();
  Wake();
  thread_.join();
}

void ControlThread::Wake() const { eventfd_write(wakeup_.get(), 1); }

void ControlThread::Run(const std::function<Sleep(Time)>& turn) {
  Lock held = lock();
  turned_.wait(held, [this] { return released_ || stopping_; });
  while (!stopping_) {
    const Sleep sleep = turn(Clock::now());
    turned_.notify_all();
    held.unlock();
    std::vector<pollfd> sockets = {{wakeup_.get(), POLLIN}};
    for (const int socket : sleep.readable) sockets.push_back({socket, POLLIN});
    const Duration span =
        std::clamp<Duration>(sleep.until - Clock::now(), {}, std::chrono::hours(1));
    poll(sockets.data(), sockets.size(),
         std::chrono::ceil<std::chrono::milliseconds>(span).count());
    if (eventfd_t count = 0; sockets[0].revents != 0) eventfd_read(wakeup_.get(), &count);
    held.lock();
  }
}

}  // namespace apilb
