#include "tools/apilb/blank_config.h"

#include <algorithm>
#include <string>

#include "control/base/text.h"
#include "control/config/config_file.h"

namespace apilb {
namespace {

absl::Status ConfigIsBlank(const std::string& path) {
  return absl::FailedPreconditionError(
      Printable(path) +
      " had keys and now has none; restore them, or write {} there if you want the defaults");
}

}  // namespace

absl::Status CheckConfigKeepsKeys(const Invocation& running) {
  if (!running.config_has_keys) return absl::OkStatus();
  // Any other fault is for the new binary to judge, since it may know more keys.
  const absl::StatusOr<Config> config = ReadConfig(running.config_path);
  return config.ok() && config->is_blank ? ConfigIsBlank(running.config_path) : absl::OkStatus();
}

absl::Status CheckBlankConfigLosesNothing(const Invocation& next, const Handover& previous) {
  if (!next.config_is_blank) return absl::OkStatus();
  // The command line is the same at a reload, so any other value came from the file.
  const auto is_lost = [&next](const std::string& argument) {
    return std::ranges::count(next.arguments, argument) == 0;
  };
  const auto came_from_file = [](const PoolSnapshot& pool) {
    return pool.source == PoolSource::kConfig && pool.name != kDefaultPool;
  };
  if (std::ranges::any_of(previous.arguments, is_lost) ||
      std::ranges::any_of(previous.pools, came_from_file)) {
    return ConfigIsBlank(next.config_path);
  }
  return absl::OkStatus();
}

}  // namespace apilb
