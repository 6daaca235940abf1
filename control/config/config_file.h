// Reads --config: a YAML mapping from flag names to values, and one more for each pool.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/base/yaml_tree.h"
#include "control/config/config_section.h"
#include "control/config/settings.h"

namespace apilb {

// These limits on a config file leave room for kMaxPools pools.
inline constexpr size_t kMaxConfigBytes = 4 << 20;
inline constexpr YamlLimits kConfigLimits{.marks = 512 * 1024, .values = 512 * 1024};

struct Config : ConfigSection {
  std::map<std::string, ConfigSection> pools;
  // Whether the file holds nothing but comments and white space. A file that says {} is not blank.
  bool is_blank = false;

  bool has_keys() const { return !settings.empty() || !pools.empty(); }
};

// An error starts with "PATH:LINE: " and ends with the remedy.
absl::StatusOr<Config> ParseConfig(const std::string& text, std::string_view path);
absl::StatusOr<Config> ReadConfig(const std::string& path);

// Returns the options of each pool under `pools`, in the order written.
absl::StatusOr<std::vector<PoolOptions>> PoolsOf(const Config& config);

// Begins `error` with the line of the flag or pool that it is about (see bad_flag.h), if the file
// has one. The `overridden` flags came from the command line.
absl::Status Locate(const absl::Status& error, const std::string& path, const Config& config,
                    const Settings& overridden = {});

}  // namespace apilb
