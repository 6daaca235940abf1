// Reads --config: a YAML mapping from flag names to values, and one more for each pool.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/config/config_section.h"
#include "control/config/settings.h"

namespace apilb {

// Both leave room for kMaxPools.
inline constexpr size_t kMaxConfigBytes = 4 << 20;
inline constexpr int kMaxConfigMarks = 512 * 1024;

struct Config : ConfigSection {
  std::map<std::string, ConfigSection> pools;
};

// An error starts with "PATH:LINE: " and ends with the remedy.
absl::StatusOr<Config> ParseConfig(const std::string& text, std::string_view path);
absl::StatusOr<Config> ReadConfig(const std::string& path);

// In the order written.
absl::StatusOr<std::vector<PoolOptions>> PoolsOf(const Config& config);

// Points an error of Validate's kind at the line that caused it, if one did. The `overridden` flags
// came from elsewhere.
absl::Status Locate(const absl::Status& error, const std::string& path, const Config& config,
                    const Settings& overridden = {});

}  // namespace apilb
