#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "control/server.h"
#include "control/specs.h"
#include "dataplane/base/clock.h"
#include "dataplane/shared/backend_attributes.h"

namespace apilb {

// A backend that an order names.
struct Target {
  BackendSpec spec;
  // The attributes that the order gives. ParseTargets has checked their ranges.
  BackendOrder given;
};

// An operator's change to the backends, from the control API or a Server's caller.
struct Order {
  // kKeep leaves the backends as they are. It is for an order that changes only a pool's settings.
  enum class Kind : uint8_t { kAdd, kRemove, kSet, kDrain, kUndrain, kReset, kKeep };

  Kind kind = Kind::kReset;
  // kSet has any number of targets, kReset and kKeep have none, and the other kinds have one.
  std::vector<Target> targets;
  bool force = false;
  bool close = false;                // With kRemove: also close the backend's connections.
  std::optional<Duration> deadline;  // With kDrain: close the connections evenly over this time.
  // The order turns --discover off, so the discovered backends go too.
  bool ends_discovery = false;
};

// Fails if `value` is out of the rule's range. Pass nullopt for input that is not a whole number,
// which fails with the same message.
absl::Status CheckAttribute(const AttributeRule& rule, std::optional<int64_t> value);

// Parses the backends of an order. Fails if an address or an attribute is invalid, or if there are
// more than kMaxBackends.
absl::StatusOr<std::vector<Target>> ParseTargets(const std::vector<BackendOrder>& backends,
                                                 uint16_t default_port);

}  // namespace apilb
