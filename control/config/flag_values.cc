#include "control/config/flag_values.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "control/base/result.h"
#include "control/base/text.h"
#include "control/specs.h"

namespace apilb {
namespace {

constexpr size_t kMaxListItemBytes = 1024;

// Choices are compared in this form, so IO-URING, round_robin and leastconn are all understood.
std::string Folded(std::string_view text) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(std::string(text)), {{"_", ""}, {"-", ""}});
}

absl::StatusOr<int> IndexAmong(const std::vector<std::string>& choices, std::string_view text) {
  const auto found = std::ranges::find(choices, Folded(text), Folded);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(text), " is not one of ", absl::StrJoin(choices, ", ")));
}

}  // namespace

absl::StatusOr<bool> SwitchValue::Read(std::string_view text) {
  const std::string word = absl::AsciiStrToLower(std::string(text));
  if (word == "on" || word == "off") return word == "on";
  if (bool on = false; absl::SimpleAtob(word, &on)) return on;
  return absl::InvalidArgumentError(Quoted(text) +
                                    " is not one of true, false, yes, no, on, off, 1, 0");
}

absl::StatusOr<int64_t> NumberValue::Read(std::string_view text) const {
  if (zero_is_auto && Folded(text) == "auto") return 0;
  return ParseInteger(text, least, most);
}

absl::StatusOr<Duration> DurationValue::Read(std::string_view text) const {
  absl::StatusOr<Duration> duration = ParseDuration(text);
  if (!duration.ok() || *duration >= least) return duration;
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(text), " is too short; the least is ", FormatDuration(least)));
}

std::string DurationValue::Write(Duration duration) { return FormatDuration(duration); }

absl::StatusOr<int> ChoiceValue::Read(std::string_view text) const {
  return IndexAmong(absl::StrSplit(std::string(placeholder), '|'), text);
}

std::string ChoiceValue::Write(int index) const {
  const std::vector<std::string> choices = absl::StrSplit(std::string(placeholder), '|');
  return static_cast<size_t>(index) < choices.size() ? choices[index] : std::to_string(index);
}

absl::StatusOr<std::string> TextValue::Read(std::string_view text) const {
  if (text.size() >= PATH_MAX || std::ranges::any_of(text, absl::ascii_iscntrl)) {
    return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " must be one line of under ",
                                                   PATH_MAX, " bytes, with no control characters"));
  }
  if (absl::Status status = check ? check(text) : absl::OkStatus(); !status.ok()) return status;
  return std::string(text);
}

absl::StatusOr<std::vector<std::string>> ListValue::Read(std::string_view text) const {
  std::vector<std::string> items;
  for (const absl::string_view piece :
       absl::StrSplit(absl::string_view(text.data(), text.size()), absl::ByAnyChar(",\r\n"),
                      absl::SkipWhitespace())) {
    std::string item(absl::StripAsciiWhitespace(piece));
    if (std::ranges::any_of(item, absl::ascii_isspace)) {
      return absl::InvalidArgumentError(absl::StrCat(
          Quoted(item),
          " has a blank in it; write each item without blanks, and commas between items",
          example.empty() ? "" : ", as in ", std::string(example)));
    }
    if (item.size() > kMaxListItemBytes) {
      return absl::InvalidArgumentError(absl::StrCat(Quoted(item), " is over the limit of ",
                                                     kMaxListItemBytes, " bytes for an item"));
    }
    if (items.size() == kMaxListItems) {
      return absl::InvalidArgumentError(
          absl::StrCat("at most ", kMaxListItems, " items are allowed"));
    }
    if (check != nullptr) APILB_RETURN_IF_ERROR(check(item));
    items.push_back(std::move(item));
  }
  return items;
}

std::string ListValue::Write(const std::vector<std::string>& items) {
  return absl::StrJoin(items, ",");
}

absl::StatusOr<FastPaths> FastPathsValue::Read(std::string_view text) {
  std::vector<std::string> names(kFastPathNames.size());
  std::ranges::transform(kFastPathNames, names.begin(), [](auto& entry) { return entry.first; });
  FastPaths fast_paths;
  APILB_ASSIGN_OR_RETURN(const std::vector<std::string> items, ListValue().Read(text));
  for (const std::string& item : items) {
    const absl::StatusOr<int> index = IndexAmong(names, item);
    if (!index.ok()) return index.status();
    fast_paths.*kFastPathNames[*index].second = false;
  }
  return fast_paths;
}

std::string FastPathsValue::Write(const FastPaths& fast_paths) {
  std::vector<std::string> off;
  for (const auto& [name, member] : kFastPathNames) {
    if (!(fast_paths.*member)) off.emplace_back(name);
  }
  return ListValue::Write(off);
}

}  // namespace apilb
