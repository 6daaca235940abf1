// Reports when apilb's own client certificates and CAs expire.
#pragma once

#include "control/api/readings.h"
#include "control/runtime/parts.h"

namespace apilb {

// Adds those of the pools of `scope` and of --services to `readings`, with the warnings that are
// due.
void ReadOwnCertificates(const Parts& parts, const ReadScope& scope, Readings& readings);

}  // namespace apilb
