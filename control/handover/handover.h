// What one apilb tells the next at a reload. docs/reload.md describes the bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/api/readings.h"
#include "control/listen/listeners.h"
#include "control/pools/pool.h"
#include "dataplane/shared/connection_record.h"
#include "dataplane/shared/frontend.h"

namespace apilb {

struct FrontendSnapshot {
  std::string name;
  FrontendTotals totals;
  std::string pool = kDefaultPool;
  uint16_t extra_port = 0;
  bool had_rules = false;  // About who may come in.

  friend bool operator==(const FrontendSnapshot&, const FrontendSnapshot&) = default;
};

// A ConnectionRecord whose pointers mean nothing. Indexes into the Handover stand in for them.
// Backends are numbered through all pools in order, with each pool's extra ports after its own.
struct HandedConnection {
  ConnectionRecord record;
  uint32_t frontend = 0;
  std::optional<uint32_t> backend;
  std::vector<uint32_t> attempt_backends;
  // All three are empty for a connection to the default pool's own backends.
  std::optional<uint32_t> pool;
  std::optional<uint16_t> extra_port;
  std::optional<bool> awaits_pool;

  friend bool operator==(const HandedConnection&, const HandedConnection&) = default;
};

// Sockets appear as numbers, which an exec keeps. It does not own them.
struct Handover {
  std::vector<std::string> arguments;  // That give the sender's options, should it have to return.
  std::vector<int> replies;            // Clients that wait to hear how this reload went.
  std::vector<int> queued;             // Clients that asked for another in the meantime.
  ProcessTotals totals;
  std::vector<ListenerRecord> listeners;
  std::vector<FrontendSnapshot> frontends;
  StateFileRecord state_file;
  std::vector<PoolSnapshot> pools;
  std::vector<HandedConnection> connections;

  friend bool operator==(const Handover&, const Handover&) = default;
};

// No time in a handover is further from zero, so that sums and differences cannot overflow.
inline constexpr Duration kLongestHandedSpan = std::chrono::hours(24 * 365 * 50);

// A new field or counter needs no new version; see fields.h.
inline constexpr uint32_t kHandoverVersion = 2;

std::string EncodeHandover(const Handover& handover);

// A handover that this function accepts is safe to adopt: its indexes and values are in range, and
// no socket appears twice. Decoding allocates no more than a small multiple of `bytes`.
absl::StatusOr<Handover> DecodeHandover(std::string_view bytes);

// Every socket that it names.
std::vector<int> SocketsOf(const Handover& handover);

}  // namespace apilb
