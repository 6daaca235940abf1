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
  BackendOrder given;  // Its attributes are in range.
};

// An operator's change to the backends, from the control API or a Server's caller.
struct Order {
  // kKeep changes nothing.
  enum class Kind : uint8_t { kAdd, kRemove, kSet, kDrain, kUndrain, kReset, kKeep };

  Kind kind = Kind::kReset;
  std::vector<Target> targets;  // Any number for kSet, none for the last two, and else one.
  bool force = false;
  bool close = false;                // For kRemove.
  std::optional<Duration> deadline;  // For kDrain.
  bool ends_discovery = false;       // The pool is not going to have --discover.
};

// Fails if `value` is out of range, or empty because what was given is no whole number.
absl::Status CheckAttribute(const AttributeRule& rule, std::optional<int64_t> value);

// Checks addresses and attributes, and that there are not too many.
absl::StatusOr<std::vector<Target>> ParseTargets(const std::vector<BackendOrder>& backends,
                                                 uint16_t default_port);

}  // namespace apilb
