// What the commands have in common.
#pragma once

#include <chrono>
#include <string>

#include "absl/status/status.h"
#include "dataplane/base/clock.h"
#include "tools/cli/command_line.h"

namespace apilb {

inline constexpr Duration kDefaultWait = std::chrono::minutes(1);
inline constexpr Duration kDefaultRebalance = std::chrono::minutes(1);
// How much longer to wait than apilb should need.
inline constexpr Duration kWaitMargin = std::chrono::seconds(30);

// To standard output, as it is.
absl::Status Print(const std::string& text);
// These two make one line that is safe for a terminal.
absl::Status Say(const std::string& line);
void PrintWarning(const std::string& line);

// The flag's value must have been checked.
Duration DurationOr(const CommandLine& line, const std::string& name, Duration fallback);

}  // namespace apilb
