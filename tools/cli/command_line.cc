#include "tools/cli/command_line.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <list>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "control/base/result.h"
#include "control/base/text.h"
#include "control/config/flag_values.h"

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

// The registry also has flags that are not this program's, such as gflags' own --flagfile.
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

// Has gflags parse and keep `value`, and returns it as gflags writes it.
absl::StatusOr<std::string> SetFlag(const Flag& flag, const std::optional<std::string>& value) {
  const std::string name = "--" + std::string(flag.name);
  const std::string key = GflagsName(flag);
  if (!gflags::GetCommandLineFlagInfoOrDie(key.c_str()).is_default) {
    return BadUsage(
        name, " is given twice; ",
        flag.kind == Flag::Kind::kList ? "join the values with commas" : "keep one of them");
  }
  if (!value) {
    return BadUsage(name, " needs a value; write ", name, "=", std::string(flag.placeholder));
  }
  std::string text = *value;
  if (flag.kind == Flag::Kind::kSwitch) {
    // gflags knows neither "on" nor "off", which the config file takes.
    const absl::StatusOr<bool> on = SwitchValue::Read(text);
    if (!on.ok()) return BadUsage(name, ": ", on.status().message());
    text = SwitchValue::Write(*on);
  }
  gflags::SetCommandLineOption(key.c_str(), text.c_str());
  return gflags::GetCommandLineFlagInfoOrDie(key.c_str()).current_value;
}

}  // namespace

bool CommandLine::is_on(std::string_view name) const {
  const auto found = flags.find(name);
  return found != flags.end() && found->second == "true";
}

absl::StatusOr<CommandLine> ParseCommandLine(std::vector<std::string> arguments,
                                             std::span<const Flag> flags) {
  std::ranges::replace(arguments, std::string("-h"), std::string("--help"));
  for (const Flag& flag : flags) {
    flag.kind == Flag::Kind::kSwitch ? Register<bool>(flag) : Register<std::string>(flag);
  }
  const gflags::FlagSaver restores_defaults;

  // gflags' own walk would exit on an error, and take a repeated flag, or a flag as the value of
  // another, in silence.
  CommandLine line;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    if (!argument.starts_with('-')) {
      line.operands.push_back(argument);
      continue;
    }
    const size_t equals = argument.find('=');
    APILB_ASSIGN_OR_RETURN(const Flag* flag, FlagNamed(argument.substr(0, equals), flags));
    std::optional<std::string> value;
    if (equals != std::string::npos) {
      value = argument.substr(equals + 1);
    } else if (flag->kind == Flag::Kind::kSwitch) {
      value = "true";
    } else if (i + 1 < arguments.size() && !arguments[i + 1].starts_with('-')) {
      value = arguments[++i];
    }
    APILB_ASSIGN_OR_RETURN(std::string parsed, SetFlag(*flag, value));
    line.flags.emplace(flag->name, std::move(parsed));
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
