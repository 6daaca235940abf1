#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "control/base/recent_count.h"
#include "control/status.h"
#include "dataplane/base/clock.h"

namespace apilb {

// What the process's warnings need to remember.
struct RecentTrouble {
  struct Clients {
    RecentCount over_limit;
    RecentCount displaced;
    RecentCount over_client_limit;
    RecentCount bad_headers;
    RecentCount without_descriptors;
    RecentCount without_ports;
    RecentCount unserved;  // Although a backend was ready.
  };

  std::map<std::string, Clients> frontends;
  std::map<std::string, ClientStatus>
      holders;  // By frontend. Finding them visits every connection.
  Time holders_found_at = kLongAgo;
  RecentCount dropped_log_lines;
  uint64_t saves_tried = 0;
  Time saving_since = kNever;  // Since when the state file's writer has been at one write.
  std::string reload_failure;  // A reload that works starts with new Parts.
};

}  // namespace apilb
