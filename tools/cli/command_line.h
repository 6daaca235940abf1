// Command lines and their help, for both programs.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/config/settings.h"

namespace apilb {

// A --temporary apilb adds this to the default path of its control socket, because the permanent
// one needs that path while both run.
inline constexpr const char* kTemporarySocketSuffix = ".temporary";

struct CommandLine {
  Settings flags;  // Those that were given. A switch is "true" or "false".
  std::vector<std::string> operands;

  bool is_on(std::string_view name) const;
};

// `arguments` lacks the program's name. Flags and operands may come in any order. It never exits,
// and may be called again, by one thread at a time.
absl::StatusOr<CommandLine> ParseCommandLine(std::vector<std::string> arguments,
                                             std::span<const Flag> flags);

// Breaks `text` into lines that fit a terminal of 80 columns.
std::string Wrap(std::string_view text, int indent);
// A flag's entry in --help.
std::string Describe(const Flag& flag, std::string_view default_value = "");

}  // namespace apilb
