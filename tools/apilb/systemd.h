// What apilb takes from systemd and tells it. Under another parent, all of it does nothing.
#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

// The sockets of socket activation, by their FileDescriptorName. It clears LISTEN_* from the
// environment, so call it before any thread starts.
absl::StatusOr<std::multimap<std::string, Descriptor>> TakeActivatedSockets();

void NotifyReady();
void NotifyReloading();
void NotifyStopping();

// How often to call FeedWatchdog. Very long if there is no watchdog.
Duration WatchdogPeriod();
void FeedWatchdog();

}  // namespace apilb
