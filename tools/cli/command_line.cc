#include "tools/cli/command_line.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <list>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "control/base/text.h"

namespace apilb {
namespace {

constexpr size_t kHelpColumns = 79;

template <typename... Parts>
absl::Status BadUsage(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

std::string GflagsName(const Flag& flag) {
  return absl::StrReplaceAll(std::string(flag.name), {{"-", "_"}});
}

// gflags has one registry for the process, which keeps pointers to names and values for good.
template <typename Value>
void Register(const Flag& flag) {
  struct Slot {
    std::string name;
    Value value{}, default_value{};
  };
  static auto* const slots = new std::list<Slot>;
  const std::string name = GflagsName(flag);
  if (gflags::CommandLineFlagInfo info; gflags::GetCommandLineFlagInfo(name.c_str(), &info)) return;
  Slot& slot = slots->emplace_back(Slot{.name = name});
  [[maybe_unused]] const gflags::FlagRegisterer registered(slot.name.c_str(), "", __FILE__,
                                                           &slot.value, &slot.default_value);
}

absl::StatusOr<const Flag*> FlagNamed(const std::string& written, std::span<const Flag> flags) {
  const std::string name =
      absl::StrReplaceAll(written.substr(written.starts_with("--") ? 2 : 1), {{"_", "-"}});
  std::vector<std::string_view> names;
  for (const Flag& flag : flags) {
    if (flag.name == name) return &flag;
    names.push_back(flag.name);
  }
  const std::string nearest(Nearest(name, names));
  return BadUsage("unknown flag ", Quoted(written), "; ",
                  nearest.empty() ? "see --help" : "did you mean --" + nearest + "?");
}

// Refuses what gflags would exit on, and what it would take in silence: a repeated flag, a flag as
// the value of another, and flags of its own such as --flagfile.
absl::Status Screen(const std::vector<std::string>& arguments, std::span<const Flag> flags) {
  std::set<const Flag*> seen;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].starts_with('-')) continue;
    const size_t equals = arguments[i].find('=');
    const absl::StatusOr<const Flag*> flag = FlagNamed(arguments[i].substr(0, equals), flags);
    if (!flag.ok()) return flag.status();
    const std::string name = "--" + std::string((*flag)->name);
    if (!seen.insert(*flag).second) {
      return BadUsage(
          name, " is given twice; ",
          (*flag)->kind == Flag::Kind::kList ? "join the values with commas" : "keep one of them");
    }
    if ((*flag)->kind == Flag::Kind::kSwitch) {
      if (bool on = false;
          equals != std::string::npos && !absl::SimpleAtob(arguments[i].substr(equals + 1), &on)) {
        return BadUsage(name, ": ", Quoted(arguments[i].substr(equals + 1)),
                        " is not one of true, false");
      }
    } else if (equals == std::string::npos &&
               (++i == arguments.size() || arguments[i].starts_with('-'))) {
      return BadUsage(name, " needs a value; write ", name, "=", std::string((*flag)->placeholder));
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool CommandLine::is_on(std::string_view name) const {
  const auto found = flags.find(name);
  return found != flags.end() && found->second == "true";
}

absl::StatusOr<CommandLine> ParseCommandLine(std::vector<std::string> arguments,
                                             std::span<const Flag> flags) {
  std::ranges::replace(arguments, std::string("-h"), std::string("--help"));
  if (absl::Status status = Screen(arguments, flags); !status.ok()) return status;
  for (const Flag& flag : flags) {
    flag.kind == Flag::Kind::kSwitch ? Register<bool>(flag) : Register<std::string>(flag);
  }

  std::string program = "apilb";
  std::vector<char*> pointers = {program.data()};
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  int argc = static_cast<int>(pointers.size());
  char** argv = pointers.data();
  const gflags::FlagSaver restores_defaults;
  gflags::ParseCommandLineNonHelpFlags(&argc, &argv, /*remove_flags=*/true);

  CommandLine line{.operands = {argv + 1, argv + argc}};
  for (const Flag& flag : flags) {
    const auto info = gflags::GetCommandLineFlagInfoOrDie(GflagsName(flag).c_str());
    if (!info.is_default) line.flags.emplace(flag.name, info.current_value);
  }
  return line;
}

std::string Wrap(std::string_view text, int indent) {
  std::string result;
  std::string line;
  const std::vector<std::string> words = absl::StrSplit(std::string(text), ' ', absl::SkipEmpty());
  for (const std::string& word : words) {
    if (!line.empty() && line.size() + 1 + word.size() > kHelpColumns) {
      absl::StrAppend(&result, line, "\n");
      line.clear();
    }
    absl::StrAppend(&line, std::string(line.empty() ? indent : 1, ' '), word);
  }
  return absl::StrCat(result, line, "\n");
}

std::string Describe(const Flag& flag, std::string_view default_value) {
  std::string entry = "  --" + std::string(flag.name);
  if (flag.kind != Flag::Kind::kSwitch) {
    entry.append("=").append(flag.placeholder);
    if (!default_value.empty()) entry.append("  (default ").append(default_value).append(")");
  }
  return absl::StrCat(entry, "\n", Wrap(flag.help, 6));
}

}  // namespace apilb
