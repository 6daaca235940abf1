#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/fast_paths.h"

namespace apilb {

inline constexpr int kMaxWorkers = 64;

// How the workers behave. Fixed while they run.
struct RelayOptions {
  int workers = 1;  // 1 to kMaxWorkers.
  // New clients beyond this limit are reset. Half of the limit is split evenly between the
  // frontends as their reserves.
  uint32_t max_connections = 65536;
  uint32_t max_connections_per_client = 0;  // Zero is no limit.
  Duration connect_timeout = std::chrono::seconds(9);
  Duration idle_timeout{};                            // Zero is never.
  Duration hello_timeout = std::chrono::seconds(10);  // For a name to route by, or a PROXY header.
  FastPaths fast_paths;
  // The addresses from which to connect to backends. The kernel chooses for an address family that
  // has none here.
  std::vector<Address> source_addresses;

  // Whether to keep a ClosedConnection for each connection that ends.
  bool log_connections = false;
  // Called when there is bad news of a backend, or there are closed connections to take. It runs on
  // a worker's thread, so it must not block.
  std::function<void()> notify;
  // If set, it is called with the socket of each client that is let in, before a byte is relayed.
  // It runs on the first worker's thread, so it must not block.
  std::function<void(int socket)> on_accept;

  // A flow takes the bulk path when this much arrives at once.
  size_t bulk_threshold = 16 * 1024;
  // The most that a bulk flow moves in one turn, and the capacity of a pipe.
  size_t bulk_chunk = 256 * 1024;
  // The most pipes of each worker. With none free, a bulk flow copies.
  uint32_t max_pipes = 16;
  // A backend that sends this much in a row is streaming; see Gathering.
  size_t gather_after = 64 * 1024;
};

}  // namespace apilb
