// The kinds of value that a flag can have. Each reads a member of Options from text, within its
// limits, and writes it back. The errors are those of Flag::read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/config/settings.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/fast_paths.h"

namespace apilb {

// No list is read past this many items. Most lists have a lower limit, which Validate checks.
inline constexpr size_t kMaxListItems = kMaxNetworks;

// A switch takes the same words on the command line, in the config file and through the API.
struct SwitchValue {
  static constexpr Flag::Kind kKind = Flag::Kind::kSwitch;
  std::string_view placeholder{};

  static absl::StatusOr<bool> Read(std::string_view text);
  static std::string Write(bool on) { return on ? "true" : "false"; }
};

struct NumberValue {
  static constexpr Flag::Kind kKind = Flag::Kind::kValue;
  int64_t least, most;
  std::string_view placeholder = "N";
  bool zero_is_auto = false;  // Whether "auto" may be written for 0.

  absl::StatusOr<int64_t> Read(std::string_view text) const;
  static std::string Write(int64_t number) { return std::to_string(number); }
};

struct DurationValue {
  static constexpr Flag::Kind kKind = Flag::Kind::kValue;
  Duration least{};
  std::string_view placeholder = "DURATION";

  absl::StatusOr<Duration> Read(std::string_view text) const;
  static std::string Write(Duration duration);
};

// The value of a flag that sets an enum. Letter case, dashes and underscores make no difference.
struct ChoiceValue {
  static constexpr Flag::Kind kKind = Flag::Kind::kValue;
  std::string_view placeholder;  // The names of its values in their order, with '|' between.

  absl::StatusOr<int> Read(std::string_view text) const;
  std::string Write(int index) const;
  template <typename Enum>
  std::string Write(Enum value) const {
    return Write(static_cast<int>(value));
  }
};

using TextCheck = absl::Status (*)(std::string_view text);

// One line, which may be empty.
struct TextValue {
  static constexpr Flag::Kind kKind = Flag::Kind::kValue;
  std::string_view placeholder;
  TextCheck check = nullptr;

  absl::StatusOr<std::string> Read(std::string_view text) const;
  static std::string Write(const std::string& text) { return text; }
};

// Items with commas or line breaks between them. Blanks around an item are ignored. A blank inside
// one is an error, since "127.0.0.1 :7443" and "cp-1 192.0.2.11" are not meant as two items.
struct ListValue {
  static constexpr Flag::Kind kKind = Flag::Kind::kList;
  std::string_view placeholder;
  TextCheck check = nullptr;   // Checks each item.
  std::string_view example{};  // Shows how to write the list, in the error for a blank.

  absl::StatusOr<std::vector<std::string>> Read(std::string_view text) const;
  static std::string Write(const std::vector<std::string>& items);
};

// The value of the flag that turns fast paths off: a list of their names.
struct FastPathsValue {
  static constexpr Flag::Kind kKind = Flag::Kind::kList;
  std::string_view placeholder = "NAME,...";

  static absl::StatusOr<FastPaths> Read(std::string_view text);
  static std::string Write(const FastPaths& fast_paths);
};

}  // namespace apilb
