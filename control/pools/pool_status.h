// Pools in brief, as the API shows them.
#pragma once

#include <vector>

#include "control/pools/pools.h"
#include "control/status.h"

namespace apilb {

PoolStatus StatusOfPool(Pool& pool);
// These two add the settings, which name files and so are not for the admin port.
PoolStatus DescribePool(Pool& pool);
std::vector<PoolStatus> DescribePools(const Pools& pools);

}  // namespace apilb
