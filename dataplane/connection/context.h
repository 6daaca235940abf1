#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "dataplane/base/clock.h"
#include "dataplane/connection/crew.h"
#include "dataplane/connection/dial_queue.h"
#include "dataplane/connection/local_ports.h"
#include "dataplane/connection/picker.h"
#include "dataplane/connection/silent_clients.h"
#include "dataplane/heuristics/fan_out.h"
#include "dataplane/heuristics/questions.h"
#include "dataplane/kernel/kernel.h"
#include "dataplane/kernel/pipe_pool.h"

namespace apilb {

// What a worker lends to the connection that it is serving. Passing it in keeps connections small.
struct Context {
  Context(Crew& workers, int index, Kernel& seam, uint64_t seed)
      : crew(workers),
        options(workers.options()),
        worker(index),
        kernel(seam),
        now(seam.Now()),
        picker(seed),
        silent(index),
        questions(index),
        dials(seam),
        ports(seam, options.source_addresses, options.fast_paths.port_range),
        pipes(seam, options.fast_paths.splice ? options.max_pipes : 0, options.bulk_chunk),
        scratch(std::make_unique_for_overwrite<char[]>(options.bulk_chunk)) {}

  // The most that a bulk flow moves now. Small messages wait behind a move, so less while they
  // come.
  size_t chunk() const {
    return now < steady_at + std::chrono::milliseconds(5) ? (options.bulk_chunk + 1) / 2
                                                          : options.bulk_chunk;
  }

  Crew& crew;
  const RelayOptions& options;
  const int worker;
  Kernel& kernel;
  Time now;                   // When this turn began.
  Time steady_at = kLongAgo;  // When a steady connection last had a message.
  uint32_t slot = 0;          // Of the connection being served: the owner of its requests.
  Picker picker;
  FanOut fan_out;
  SilentClients silent;
  Questions questions;
  DialQueue dials;
  LocalPorts ports;
  PipePool pipes;
  // `bulk_chunk` bytes, for a bulk flow that has no pipe. Its pages cost nothing until then.
  const std::unique_ptr<char[]> scratch;
};

}  // namespace apilb
