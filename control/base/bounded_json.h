#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "absl/status/statusor.h"

namespace apilb {

inline constexpr int kMaxJsonDepth = 8;
inline constexpr int kMaxJsonValues = 16384;

struct JsonLimits {
  int depth = kMaxJsonDepth;
  int values = kMaxJsonValues;
};

// Parses a JSON object in UTF-8. Text past the limits is refused before any of it is built.
absl::StatusOr<nlohmann::json> ParseJsonObject(std::string_view text, JsonLimits limits = {});

}  // namespace apilb
