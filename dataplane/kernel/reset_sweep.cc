#include "dataplane/kernel/reset_sweep.h"

#include <poll.h>

#include <array>

namespace apilb {

std::vector<int> ResetSweep::Advance(Time now) {
  if (aged_.empty() && now >= period_end_) {
    aged_.swap(fresh_);
    period_end_ = kNever;
  }
  if (period_end_ == kNever && !fresh_.empty()) period_end_ = now + kPeriod;
  if (aged_.empty()) return {};

  std::array<pollfd, 256> slice{};
  size_t count = 0;
  for (; count < slice.size() && !aged_.empty(); aged_.pop_back()) {
    listed_[aged_.back()] = false;
    slice[count++].fd = aged_.back();
  }
  std::vector<int> ended;
  poll(slice.data(), count, 0);
  for (const pollfd& each : slice) {
    if ((each.revents & (POLLERR | POLLHUP)) != 0) ended.push_back(each.fd);
  }
  return ended;
}

}  // namespace apilb
