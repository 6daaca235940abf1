#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "control/backends/tracked_backend.h"
#include "control/status.h"
#include "dataplane/counter.h"
#include "dataplane/frontend.h"

namespace apilb {

enum class ProcessEvent : uint8_t { kReload, kFailedReload, kDroppedLogLine };
inline constexpr auto kProcessEventNames =
    std::to_array<std::string_view>({"reload", "failed_reload", "dropped_log_line"});
constexpr const auto& NamesOf(ProcessEvent /*any*/) { return kProcessEventNames; }

// Counted since the first start of this process.
struct ProcessTotals {
  Time started_at;
  Counts<ProcessEvent> events;

  friend bool operator==(const ProcessTotals&, const ProcessTotals&) = default;
};

struct FrontendRow {
  FrontendStatus status;
  FrontendTotals totals;
};

// A Server at one moment: all that its status, its metrics and its checks are made from.
struct Readings {
  ServerStatus Status() const {
    ServerStatus status = process;
    for (const FrontendRow& row : frontends) status.frontends.push_back(row.status);
    for (const BackendRow& row : backends) status.backends.push_back(row.status);
    return status;
  }

  size_t usable() const {
    return std::ranges::count_if(backends, [](const BackendRow& row) { return row.status.usable; });
  }

  // Null if /readyz passes.
  const char* why_not_ready() const {
    if (process.stopping) return "apilb is stopping";
    return usable() > 0 ? nullptr : "no backend is usable";
  }

  ServerStatus process;                // Without frontends and backends.
  const char* why_not_live = nullptr;  // Null if /livez passes.
  std::optional<bool> state_saved;     // Empty without a state file.
  ProcessTotals totals;
  std::vector<FrontendRow> frontends;
  std::vector<BackendRow> backends;
};

}  // namespace apilb
