#include "control/config/bad_flag.h"

#include "absl/strings/cord.h"
#include "control/base/text.h"
#include "control/options.h"

namespace apilb {
namespace {

// The keys of the payloads in an absl::Status.
constexpr const char* kFlagPayload = "apilb/flag";
constexpr const char* kPoolPayload = "apilb/pool";

}  // namespace

ErrorSubject SubjectOf(const absl::Status& error) {
  return {.pool = std::string(error.GetPayload(kPoolPayload).value_or(absl::Cord())),
          .flag = std::string(error.GetPayload(kFlagPayload).value_or(absl::Cord()))};
}

absl::Status AboutFlag(std::string_view flag, absl::Status status) {
  status.SetPayload(kFlagPayload, absl::Cord(std::string(flag)));
  return status;
}

absl::Status InPool(std::string_view name, const absl::Status& status) {
  if (status.ok() || name == kDefaultPool) return status;
  absl::Status error(status.code(),
                     absl::StrCat("pool '", Printable(name), "': ", status.message()));
  error.SetPayload(kPoolPayload, absl::Cord(std::string(name)));
  return AboutFlag(SubjectOf(status).flag, error);
}

}  // namespace apilb
