// Options as text. One table of flags serves the command line, the config file, --help, and the
// handover at a reload.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "control/options.h"

namespace apilb {

struct Flag {
  enum class Kind : uint8_t {
    kValue,
    kList,    // Comma-separated, or a sequence in the config file.
    kSwitch,  // May stand alone on the command line.
  };

  std::string_view name;         // With dashes inside and none in front.
  std::string_view placeholder;  // For the value in help: "FILE", "text|json". Empty for a switch.
  std::string_view help;
  Kind kind;
  // The error does not name the flag, since only the caller knows where it was written.
  std::function<absl::Status(std::string_view text, Options& options)> read;
  std::function<std::string(const Options& options)> write;

  // Whether the flag sets a member of PoolOptions. Only then are the next two functions set.
  bool of_pool = false;
  std::function<absl::Status(std::string_view text, PoolOptions& pool)> read_pool;
  std::function<std::string(const PoolOptions& pool)> write_pool;
};

// Every flag that sets a member of Options, in the order of the manual.
std::span<const Flag> Flags();
// Returns the flag of this name, or null. Underscores may stand for dashes.
const Flag* FindFlag(std::string_view name);

// Values by flag name. A flag that is absent has its default.
using Settings = std::map<std::string, std::string, std::less<>>;

// Returns the value of every flag, so that the result does not depend on another build's defaults.
Settings ToSettings(const Options& options);
// Parses `settings`, and validates the result.
absl::StatusOr<Options> FromSettings(const Settings& settings, std::vector<PoolOptions> pools = {});

}  // namespace apilb
