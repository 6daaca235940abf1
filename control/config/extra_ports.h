// Reads --extra-ports, and derives their frontends from a pool's own.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/options.h"
#include "control/specs.h"

namespace apilb {

struct ExtraPort {
  uint16_t frontend = 0;
  uint16_t backend = 0;

  friend bool operator==(const ExtraPort&, const ExtraPort&) = default;
};

// Reads [FRONTEND_PORT:]BACKEND_PORT.
absl::StatusOr<ExtraPort> ParseExtraPort(std::string_view text);
// Parses a pool's extra ports, and returns them in the order written, without duplicates.
absl::StatusOr<std::vector<ExtraPort>> ExtraPorts(const PoolOptions& options);

// Returns a frontend on `port` for each host of `frontends`, except a host that a wildcard among
// them covers. Each is named after the frontend that gave its host, as in "public+9345", and has an
// address.
std::vector<FrontendSpec> ExtraFrontends(const std::vector<FrontendSpec>& frontends, uint16_t port);

// Returns the error, with its remedy, for a backend's port on which apilb itself would listen.
absl::Status TakesOwnPort(const Address& port);

}  // namespace apilb
