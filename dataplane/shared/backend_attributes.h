// What an operator can set on a backend. The config, the API, the state file, the handover, the log
// and apilbctl all follow ForEachAttribute. A new attribute also needs a member of its name in the
// two public structs, BackendOrder and BackendStatus.
#pragma once

#include <cstdint>

namespace apilb {

struct BackendAttributes {
  uint32_t weight = 1;
  int priority = 0;              // Lower is better.
  uint32_t max_connections = 0;  // Zero leaves it to the pool.

  friend bool operator==(const BackendAttributes&, const BackendAttributes&) = default;
};

struct AttributeRule {
  bool Allows(int64_t value) const { return value >= least && value <= most; }

  const char* name;
  int least;
  int most;
  const char* help;
};

inline constexpr AttributeRule kWeightRule{"weight", 1, 1000,
                                           "Share of the load, 1 to 1000. A new backend has 1."};
inline constexpr AttributeRule kPriorityRule{
    "priority", 0, 1000,
    "0 to 1000. Among equally healthy backends, those with the lowest get all new connections. A "
    "new backend has 0."};
inline constexpr AttributeRule kMaxConnectionsRule{
    "max_connections", 0, 1 << 22,
    "The most connections that it gets. A new backend has 0, which leaves that to "
    "--backend-max-connections."};

// Calls `visit(rule, member...)` for each attribute, with the member of that name in each holder.
template <typename Visit, typename... Holders>
void ForEachAttribute(Visit visit, Holders&... holders) {
  visit(kWeightRule, holders.weight...);
  visit(kPriorityRule, holders.priority...);
  visit(kMaxConnectionsRule, holders.max_connections...);
}

}  // namespace apilb
