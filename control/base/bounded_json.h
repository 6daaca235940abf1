#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "absl/status/statusor.h"

namespace apilb {

inline constexpr int kMaxJsonDepth = 8;
inline constexpr int kMaxJsonValues = 16384;

// Parses a JSON object. Text past the limits above is refused before any of it is built.
absl::StatusOr<nlohmann::json> ParseJsonObject(std::string_view text);

}  // namespace apilb
