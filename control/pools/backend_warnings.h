#pragma once

#include <chrono>

#include "control/base/warnings.h"
#include "control/registry/registry.h"

namespace apilb {

// What a registry knows to be wrong, besides each backend's health and suspicion.
void AddBackendWarnings(const Registry& registry, std::chrono::system_clock::time_point date,
                        Warnings& warnings);

}  // namespace apilb
