// Refuses a reload while the config file is blank, as it is for a moment when a tool rewrites it,
// or after a template has rendered nothing. The defaults would drop `allow` and listen on every
// address. A file that says {} asks for the defaults on purpose.
#pragma once

#include "absl/status/status.h"
#include "control/handover/handover.h"
#include "tools/apilb/invocation.h"

namespace apilb {

// The running process calls this before a reload. It fails if the file had keys and is now blank.
absl::Status CheckConfigKeepsKeys(const Invocation& running);

// The new binary calls this, since the file may have been emptied after that check, or the previous
// binary may not make it. It fails if the file is blank and a setting in `previous` would be lost.
absl::Status CheckBlankConfigLosesNothing(const Invocation& next, const Handover& previous);

}  // namespace apilb
