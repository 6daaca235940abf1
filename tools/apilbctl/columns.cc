#include "tools/apilbctl/columns.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "control/base/text.h"

namespace apilb {

std::string AlignColumns(std::vector<Row> rows) {
  std::vector<std::string> lines(rows.size());
  for (size_t column = 0; column < rows.front().size(); ++column) {
    if (std::all_of(rows.begin() + 1, rows.end(), [&](Row& row) { return row[column].empty(); })) {
      continue;
    }
    size_t width = 0;
    for (Row& row : rows) {
      row[column] = row[column].empty() ? "-" : Printable(row[column]);
      width = std::max(width, row[column].size());
    }
    for (size_t i = 0; i < rows.size(); ++i) {
      lines[i].append(rows[i][column]).append(width + 2 - rows[i][column].size(), ' ');
    }
  }
  std::string table;
  for (const std::string& line : lines) {
    absl::StrAppend(&table, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return table;
}

std::string RoughDuration(std::chrono::milliseconds duration) {
  const int64_t seconds = duration / std::chrono::seconds(1);
  const int64_t minutes = seconds / 60, hours = minutes / 60, days = hours / 24;
  if (days > 0) return absl::StrCat(days, "d", hours % 24, "h");
  if (hours > 0) return absl::StrCat(hours, "h", minutes % 60, "m");
  if (minutes > 0) return absl::StrCat(minutes, "m", seconds % 60, "s");
  return absl::StrCat(seconds, "s");
}

std::string Counted(uint64_t count, const std::string& noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace apilb
