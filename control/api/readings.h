#pragma once

#include <optional>
#include <string>
#include <vector>

#include "control/credentials/expiry.h"
#include "control/registry/tracked_backend.h"
#include "control/status.h"
#include "dataplane/base/counter.h"
#include "dataplane/shared/frontend.h"

namespace apilb {

enum class ProcessEvent : uint8_t { kReload, kFailedReload, kDroppedLogLine };
inline constexpr auto kProcessEventNames =
    std::to_array<std::string_view>({"reload", "failed_reload", "dropped_log_line"});
constexpr const auto& NamesOf(ProcessEvent /*any*/) { return kProcessEventNames; }

// Counts since this process started. They carry over across reloads.
struct ProcessTotals {
  Time started_at;
  Counts<ProcessEvent> events;

  friend bool operator==(const ProcessTotals&, const ProcessTotals&) = default;
};

// One of apilb's own certificates.
struct CredentialRow {
  const char* use = "";  // "probes" or "services".
  std::string pool;      // Empty for the default pool, and for --services.
  CredentialExpiry expiry;
};

struct FrontendRow {
  FrontendStatus status;
  FrontendTotals totals;
  uint32_t limit = 0;      // The most connections that it can have.
  bool has_rules = false;  // Whether --allow or --accept-proxy applies to the frontend.
};

// Which pools to read.
struct ReadScope {
  // The only pool to read. Empty reads all pools, but only the default pool's backends.
  std::string pool;
  bool every_backend = false;  // Whether the backends of the other pools are read too.
  bool names_clients = true;   // Whether warnings may name clients. On the admin port they may not.
};

// A Server at one moment: all that its status, its metrics and its checks are made from.
struct Readings {
  ServerStatus Status() const {
    ServerStatus status = process;
    for (const FrontendRow& row : frontends) status.frontends.push_back(row.status);
    for (const BackendRow& row : backends) {
      if (!row.is_extra_port) status.backends.push_back(row.status);
    }
    return status;
  }

  ServerStatus process;                // Without frontends and backends.
  const char* why_not_live = nullptr;  // Null if /livez passes.
  std::string pool;  // The pool that the ReadScope named. Empty for the default pool.
  size_t pools = 1;
  bool ready = false;   // Whether the pools are ready. /readyz has other conditions too.
  bool routes = false;  // Some frontend routes by name.
  std::optional<bool> state_saved;  // Empty without a state file.
  ProcessTotals totals;
  std::vector<FrontendRow> frontends;
  std::vector<BackendRow> backends;
  std::vector<CredentialRow> credentials;
};

}  // namespace apilb
