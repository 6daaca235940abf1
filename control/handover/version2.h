// Version 2 of the handover: the tags of fields.h, in the wire format of Protocol Buffers. A reader
// skips what it does not know, and leaves what is missing at its default.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "control/handover/handover.h"

namespace apilb {

// The bytes are those that follow the version.
std::string EncodeVersion2(const Handover& handover);
absl::StatusOr<Handover> DecodeVersion2(std::string_view bytes);

}  // namespace apilb
