#include "tools/apilb/systemd.h"

#include <systemd/sd-daemon.h>

#include <cstdlib>
#include <cstring>

namespace apilb {

absl::StatusOr<std::multimap<std::string, Descriptor>> TakeActivatedSockets() {
  char** names = nullptr;
  const int count = sd_listen_fds_with_names(/*unset_environment=*/1, &names);
  if (count < 0) {
    return absl::InvalidArgumentError(
        std::string("cannot take the sockets that LISTEN_FDS announces: ") + std::strerror(-count));
  }
  std::multimap<std::string, Descriptor> sockets;
  for (int i = 0; i < count; ++i) {
    sockets.emplace(names[i], Descriptor(SD_LISTEN_FDS_START + i));
    std::free(names[i]);
  }
  std::free(names);
  return sockets;
}

void NotifyReady() { sd_notify(/*unset_environment=*/0, "READY=1"); }

void NotifyReloading() { sd_notify(/*unset_environment=*/0, "RELOADING=1"); }

void NotifyStopping() { sd_notify(/*unset_environment=*/0, "STOPPING=1"); }

Duration WatchdogPeriod() {
  uint64_t limit = 0;
  if (sd_watchdog_enabled(/*unset_environment=*/0, &limit) <= 0) return std::chrono::hours(1);
  // systemd advises half. A quarter leaves room for one feeding to be missed.
  return std::chrono::microseconds(limit / 4);
}

void FeedWatchdog() {
  if (sd_watchdog_enabled(/*unset_environment=*/0, nullptr) <= 0) return;
  sd_notify(/*unset_environment=*/0, "WATCHDOG=1");
}

}  // namespace apilb
