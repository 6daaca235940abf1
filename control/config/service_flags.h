// Checks the --services flags. control/services/ acts on them.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "control/options.h"

namespace apilb {

inline constexpr size_t kMaxServicePatterns = 64;

// Checks the value of --services.
absl::Status CheckServiceSelector(std::string_view text);
// Checks one item of --services-names.
absl::Status CheckServicePattern(std::string_view text);
// Checks that the four --services flags fit together.
absl::Status CheckServiceFlags(const Options& options);
// Returns `pattern` with {namespace} and {name} replaced by the parts of `pool`, NAMESPACE.NAME.
std::string FillServicePattern(std::string_view pattern, const std::string& pool);

}  // namespace apilb
