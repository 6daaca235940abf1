// Reads --config: a YAML mapping from flag names to values.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "control/config/settings.h"

namespace apilb {

inline constexpr size_t kMaxConfigBytes = 256 * 1024;

struct Config {
  Settings settings;                 // Each value is valid by itself.
  std::map<std::string, int> lines;  // Where each was written, counting from 1.
};

// An error starts with "PATH:LINE: " and ends with the remedy.
absl::StatusOr<Config> ParseConfig(const std::string& text, std::string_view path);
absl::StatusOr<Config> ReadConfig(const std::string& path);

}  // namespace apilb
