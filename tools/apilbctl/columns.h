// The pieces that every table is made of.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace apilb {

using Row = std::vector<std::string>;

// The first row is the heading. A column with nothing in it is left out. Safe for a terminal.
std::string AlignColumns(std::vector<Row> rows);

// The two largest units: "45s", "3m20s", "5d2h".
std::string RoughDuration(std::chrono::milliseconds duration);
// "1 connection", "2 connections".
std::string Counted(uint64_t count, const std::string& noun);

}  // namespace apilb
