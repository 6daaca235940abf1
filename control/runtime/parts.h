#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "control/api/readings.h"
#include "control/base/log.h"
#include "control/fleet/fleet.h"
#include "control/listen/listeners.h"
#include "control/options.h"
#include "control/pools/pools.h"
#include "control/runtime/recent_trouble.h"
#include "control/runtime/stop_sequence.h"
#include "control/services/service_pools.h"
#include "control/state/state_file.h"
#include "control/virtual_ip/virtual_ip.h"
#include "dataplane/worker/data_plane.h"

namespace apilb {

// What a Server is made of. Each part points only into those above it. start.h fills them in,
// report.h reads them, and takeover.h turns them into a handover and back.
struct Parts {
  explicit Parts(const Options& given)
      : options(given),
        workers(WorkerCount(given)),
        log(given.log_format, given.log_sink),
        stop(given.shutdown_delay, given.shutdown_grace) {}

  const Options options;
  const int workers;
  Log log;
  ProcessTotals totals{.started_at = Clock::now()};
  RecentTrouble trouble;
  StopSequence stop;
  LocalAddresses local_addresses;
  std::vector<Address> sources;  // Of --source-addresses.
  Listeners listeners;
  std::map<std::string, FrontendRules> rules;  // Of the frontends that listen.
  std::unique_ptr<StateFile> state_file;       // Null if there is none.
  std::unique_ptr<Fleet> fleet;                // Null if there is none.
  std::unique_ptr<Pools> pools;
  std::unique_ptr<ServicePools> services;  // Null without --services.
  std::atomic<bool> observing = true;      // Every pool is. It may be read without the lock.
  std::list<Frontend> frontends;           // One that a reload dropped stays for its connections.
  uint64_t descriptor_limit = 0;
  std::unique_ptr<DataPlane> data_plane;
  std::unique_ptr<VirtualIp> virtual_ip;  // Null without --virtual-ip.
};

}  // namespace apilb
