#pragma once

#include <chrono>

#include "control/base/warnings.h"
#include "control/registry/registry.h"

namespace apilb {

// Adds warnings for the faults that a backend's health does not show, such as a certificate that is
// about to expire or a name that does not resolve. `date` is the time of day.
void AddBackendWarnings(const Registry& registry, std::chrono::system_clock::time_point date,
                        Time now, Warnings& warnings);

}  // namespace apilb
