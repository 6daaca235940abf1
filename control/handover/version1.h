// Version 1 of the handover, whose fields have no tags and stand in a fixed order. It never
// changes: what has been added since is missing in it, and keeps its default.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "control/handover/handover.h"

namespace apilb {

// The bytes are those that follow the version.
absl::StatusOr<std::string> EncodeVersion1(const Handover& handover);
absl::StatusOr<Handover> DecodeVersion1(std::string_view bytes);

}  // namespace apilb
