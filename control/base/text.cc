#include "control/base/text.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace apilb {
namespace {

constexpr size_t kMaxQuoted = 100;

// Returns how many insertions, deletions, replacements and swaps of neighbouring characters turn
// `a` into `b`, without regard to case.
size_t EditDistance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return absl::ascii_tolower(a[i - 1]) == absl::ascii_tolower(b[j - 1]);
  };
  std::vector<size_t> before(b.size() + 1), above(b.size() + 1), row(b.size() + 1);
  std::iota(above.begin(), above.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        row[j] = std::min(row[j], before[j - 2] + 1);
      }
    }
    before.swap(above);
    above.swap(row);
  }
  return above.back();
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string result;
  for (const unsigned char byte : text) {
    if (absl::ascii_isprint(byte)) {
      result.push_back(static_cast<char>(byte));
    } else {
      absl::StrAppend(&result, "\\x", absl::Hex(byte, absl::kZeroPad2));
    }
  }
  return result;
}

std::string Quoted(std::string_view text) {
  return absl::StrCat("'", Printable(text.substr(0, kMaxQuoted)),
                      text.size() > kMaxQuoted ? "...'" : "'");
}

std::string_view WithoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

std::string_view Nearest(std::string_view word, std::span<const std::string_view> candidates) {
  word = word.substr(0, kMaxQuoted);
  std::string_view nearest;
  size_t least = std::max<size_t>(2, word.size() / 3) + 1;
  for (const std::string_view candidate : candidates) {
    const size_t distance = EditDistance(word, candidate);
    if (distance < least && distance < word.size()) {
      least = distance;
      nearest = candidate;
    }
  }
  if (!nearest.empty() || word.size() < 3) return nearest;
  // People often remember only a part of a long name.
  const auto longer = std::ranges::find_if(candidates, [&](std::string_view candidate) {
    return candidate.find(word) != std::string_view::npos;
  });
  return longer == candidates.end() ? std::string_view() : *longer;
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
