// Blanks may separate the items of a list, so a line from HAProxy or nginx such as
// "192.0.2.13 backup" would read as two backends. These checks refuse it, and show the way.
#pragma once

#include <string_view>

#include "absl/status/status.h"

namespace apilb {

// An item under `backends:` has several words on a line only if each is plainly a backend.
absl::Status CheckBackendItem(std::string_view item);

// In a list of backends, no word of those programs has only blanks between it and a neighbour.
absl::Status CheckNoServerWords(std::string_view list);

}  // namespace apilb
