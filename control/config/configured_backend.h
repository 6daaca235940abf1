// An item of --backends: a backend, and the attributes that it is given there.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "control/options.h"
#include "control/specs.h"
#include "dataplane/shared/backend_attributes.h"

namespace apilb {

struct ConfiguredBackend {
  BackendSpec spec;
  BackendAttributes attributes;
};

using ConfiguredBackends = std::map<BackendSpec, BackendAttributes>;

// Returns an attribute's name as flags and the config file write it, with dashes for underscores.
std::string FlagNameOf(const AttributeRule& rule);

// Reads BACKEND[+ATTRIBUTE=N...].
absl::StatusOr<ConfiguredBackend> ParseConfiguredBackend(std::string_view text,
                                                         uint16_t default_port);

// Parses a pool's backends. Fails if there are too many, or if one is listed twice with different
// attributes.
absl::StatusOr<ConfiguredBackends> BackendsWithAttributes(const PoolOptions& options);

}  // namespace apilb
