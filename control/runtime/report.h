// What a Server says of its Parts, when asked and in the log.
#pragma once

#include <chrono>
#include <string>

#include "control/api/readings.h"
#include "control/runtime/parts.h"
#include "control/status.h"

namespace apilb {

std::chrono::milliseconds Elapsed(Time since, Time now);

Readings ReadParts(Parts& parts, const ReadScope& scope, Time now);
ProcessTotals TotalsOf(const Parts& parts);
// These two need no lock.
bool HasStuckWorker(const Parts& parts, Time now);
// Null if it is live.
const char* WhyNotLive(const Parts& parts, Time now);
// Returns why /readyz fails, or null if it passes. A pool that no client can reach does not count.
const char* WhyNotReady(const Parts& parts);

void LogStart(Parts& parts);
// Those that have ended since the last call, under Options::log_connections.
void LogClosedConnections(Parts& parts);

}  // namespace apilb
