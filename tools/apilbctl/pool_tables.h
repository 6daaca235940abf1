// Lays out pools for people.
#pragma once

#include <string>
#include <vector>

#include "control/status.h"

namespace apilb {

std::string PoolsTable(const std::vector<PoolStatus>& pools);

// These two are for the status of several pools, and stay short however many there are.
std::string PoolsHeadline(const ServerStatus& status);
// All of a few pools, or else the worst off.
std::string PoolsInBrief(const ServerStatus& status);

}  // namespace apilb
