// Sums up a status for people, alike in apilbctl and on the status page.
#pragma once

#include <string>
#include <vector>

#include "control/status.h"

namespace apilb {

// Whether clients are being served. It begins with OK, DEGRADED, DOWN or STOPPING, and a colon.
std::string Headline(const ServerStatus& status);

// The version, the engine, the limits and the uptime, in one line.
std::string DescribeProcess(const ServerStatus& status);
std::string DescribeFleet(const FleetStatus& fleet);
// Who holds the address and for how long this instance has been in its state, in one line.
std::string DescribeVirtualIp(const VirtualIpStatus& status);

// Those that are down, then the other troubled ones, and otherwise in the order given.
void SortWorstFirst(std::vector<PoolStatus>& pools);
bool IsTroubled(const PoolStatus& pool);
bool IsDown(const PoolStatus& pool);
// "ok", "degraded", "down", "unused" or "removed".
const char* StateOfPool(const PoolStatus& pool);

}  // namespace apilb
