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
// Without duplicates, in the order written.
absl::StatusOr<std::vector<ExtraPort>> ExtraPorts(const PoolOptions& options);

// One on `port` for each host of `frontends` that no other covers. It is named after the frontend
// that gave the host: "public+9345". All have addresses.
std::vector<FrontendSpec> ExtraFrontends(const std::vector<FrontendSpec>& frontends, uint16_t port);

// For a port of a backend that apilb itself would listen on. It gives the remedy.
absl::Status TakesOwnPort(const Address& port);

}  // namespace apilb
