// Whole-file reads and writes on descriptors.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace apilb {

// "`what`: " and the text of errno.
absl::Status ErrnoError(std::string_view what);

// Reads from the start of a regular file, but no more than `most` bytes.
absl::StatusOr<std::string> ReadFromStart(int fd, size_t most);

// Sets errno on failure.
bool WriteWhole(int fd, std::string_view bytes);

}  // namespace apilb
