// Errors about settings. Beside its message, such an error records which flag and which pool it is
// about, so that the config file can point at the line.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace apilb {

// Each member is empty if the error does not say.
struct ErrorSubject {
  std::string pool;  // Empty for the default pool.
  std::string flag;  // Without dashes in front.
};

ErrorSubject SubjectOf(const absl::Status& error);

// Records that `status` is about `flag`, and leaves its message alone. Success passes through.
absl::Status AboutFlag(std::string_view flag, absl::Status status);

// An error about `flag`, whose message begins "--FLAG: ".
template <typename... Parts>
absl::Status BadFlag(const std::string& flag, const Parts&... parts) {
  return AboutFlag(flag, absl::InvalidArgumentError(absl::StrCat("--", flag, ": ", parts...)));
}

// Records that `status` is about the pool `name`, and begins its message with "pool 'NAME': ".
// Success, and an error of the default pool, pass through.
absl::Status InPool(std::string_view name, const absl::Status& status);

}  // namespace apilb
