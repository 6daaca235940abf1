// Summarises pools for the API and the status page.
#pragma once

#include <vector>

#include "control/pools/pools.h"
#include "control/status.h"

namespace apilb {

PoolStatus StatusOfPool(Pool& pool);
// The next two functions add each pool's settings. Those contain paths of files, so the admin port
// must not show them.
PoolStatus DescribePool(Pool& pool);
std::vector<PoolStatus> DescribePools(const Pools& pools);

}  // namespace apilb
