#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "control/base/recent_count.h"
#include "control/status.h"
#include "dataplane/base/clock.h"

namespace apilb {

// What the warnings of the process remember between turns of the control thread.
struct RecentTrouble {
  struct Clients {
    RecentCount over_limit;
    RecentCount displaced;
    RecentCount over_client_limit;
    RecentCount bad_headers;
    RecentCount without_descriptors;
    RecentCount without_ports;
    RecentCount unserved;  // Clients that no backend took although one was ready.
  };

  std::map<std::string, Clients> frontends;
  std::map<std::string, ClientStatus> holders;  // A cache for BiggestHolder, by frontend.
  Time holders_found_at = kLongAgo;
  RecentCount dropped_log_lines;
  uint64_t saves_tried = 0;
  Time saving_since = kNever;  // When the current write of the state file began.
  std::string reload_failure;  // Never cleared: a successful reload makes new Parts.
};

}  // namespace apilb
