#pragma once

#include <string>

#include "control/api/readings.h"

namespace apilb {

// In the Prometheus text format. docs/metrics.md lists them.
std::string RenderMetrics(const Readings& readings);

}  // namespace apilb
