// Lays out what apilb reports for people. All of it is safe for a terminal.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "control/status.h"

namespace apilb {

std::string StatusTable(const ServerStatus& status);
// The oldest first.
std::string ConnectionsTable(std::vector<ConnectionStatus> connections);

// The two largest units: "45s", "3m20s", "5d2h".
std::string RoughDuration(std::chrono::milliseconds duration);
// "1 connection", "2 connections".
std::string Counted(uint64_t count, const std::string& noun);

}  // namespace apilb
