// A pool's flags: as PoolOptions, as text, and as the Options that the pool runs with.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/config/bad_flag.h"
#include "control/config/settings.h"
#include "control/options.h"

namespace apilb {

// The flags that a pool has no say in keep their defaults.
Options OptionsOfPool(const PoolOptions& pool);

// The flag, or why a pool cannot have it.
absl::StatusOr<const Flag*> FindPoolFlag(std::string_view name);
// Has each flag of a pool, or only those that are not at their defaults.
Settings AllPoolSettings(const PoolOptions& pool);
Settings ChangedPoolSettings(const PoolOptions& pool);
// Checks each value by itself. CheckPool does the rest.
absl::StatusOr<PoolOptions> PoolFromSettings(std::string name, const Settings& settings);

// What Validate checks of one pool by itself.
absl::Status CheckPool(const PoolOptions& pool);
// For one that an order describes. It has no ports of its own, and orders give it its backends.
absl::Status CheckOrderedPool(const PoolOptions& pool);
absl::Status CheckPoolName(std::string_view name);
// Gives NAME or *.NAME in lower case, and without a final dot.
absl::StatusOr<std::string> ParseServerName(std::string_view text);
// Without duplicates, as ParseServerName gives them.
absl::StatusOr<std::vector<std::string>> ServerNames(const Options& options);
// The refusal of a name that the pool `owner` has.
absl::Status NameIsClaimed(const std::string& server_name, const std::string& owner);

}  // namespace apilb
