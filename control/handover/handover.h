// What one apilb tells the next at a reload. docs/reload.md describes the bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/backends/registry.h"
#include "control/listen/listeners.h"
#include "dataplane/connection_record.h"
#include "dataplane/frontend.h"

namespace apilb {

// Counted since the first start of this process.
struct ProcessTotals {
  Time started_at;
  uint64_t reloads = 0;
  uint64_t failed_reloads = 0;
  uint64_t dropped_log_lines = 0;
};

struct FrontendSnapshot {
  std::string name;
  FrontendTotals totals;
};

// A ConnectionRecord whose pointers mean nothing. Indexes into the Handover stand in for them.
struct HandedConnection {
  ConnectionRecord record;
  uint32_t frontend = 0;
  std::optional<uint32_t> backend;
  std::vector<uint32_t> attempt_backends;
};

// Sockets appear as numbers, which an exec keeps. It does not own them.
struct Handover {
  std::vector<std::string> arguments;  // That give the sender's options, should it have to return.
  std::vector<int> replies;            // Clients that wait to hear how this reload went.
  std::vector<int> queued;             // Clients that asked for another in the meantime.
  ProcessTotals totals;
  std::vector<ListenerRecord> listeners;
  std::vector<FrontendSnapshot> frontends;
  RegistrySnapshot registry;
  std::vector<HandedConnection> connections;
};

inline constexpr uint32_t kHandoverVersion = 1;

std::string EncodeHandover(const Handover& handover);
// What it accepts is safe to adopt: indexes and values are in range, and no socket appears twice.
// It allocates no more than a small multiple of `bytes`.
absl::StatusOr<Handover> DecodeHandover(std::string_view bytes);

// Every socket that it names.
std::vector<int> SocketsOf(const Handover& handover);

}  // namespace apilb
