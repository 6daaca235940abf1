#include "control/config/flag_values.h"

#include <gtest/gtest.h>

#include <string>
#include <tuple>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "control/config/config_file.h"
#include "control/config/settings.h"

namespace apilb {
namespace {

// Returns the value that `flag` has after `yaml` is read, or the error.
std::string ValueIn(const std::string& yaml, const std::string& flag) {
  const absl::StatusOr<Config> config = ParseConfig(yaml, "f");
  if (!config.ok()) return std::string(config.status().message());
  const absl::StatusOr<Options> options = FromSettings(config->settings);
  return options.ok() ? ToSettings(*options).at(flag) : std::string(options.status().message());
}

TEST(FlagValuesTest, ABlankSeparatesTheItemsOfNoList) {
  for (const Flag& flag : Flags()) {
    if (flag.kind != Flag::Kind::kList) continue;
    const std::string name(flag.name);
    for (const char* value :
         {": a b", ": [a b]", ": \"a\\tb\"", ": >\n  a\n  b\n", ":\n- a\n  b"}) {
      const std::string error = ValueIn(name + value, name);
      EXPECT_TRUE(absl::StrContains(error, "has a blank in it")) << name << value << ": " << error;
    }
  }
}

TEST(FlagValuesTest, CommasAndLineBreaksSeparateItems) {
  for (const char* yaml : {"backends: a , backup,", "backends: [' a ', backup]",
                           "backends: |\n  a\n  backup\n", "backends:\n- \"a\\r\\nbackup\""}) {
    EXPECT_EQ(ValueIn(yaml, "backends"), "a,backup") << yaml;
  }
}

TEST(FlagValuesTest, APortThatIsSplitFromItsHostOpensNothing) {
  EXPECT_EQ(ValueIn("listen: [127.0.0.1, 7443]", "listen"),
            "--listen: '127.0.0.1,7443' is ambiguous; write 127.0.0.1:7443 for one frontend, or "
            ":7443 for a second one on all addresses");
  EXPECT_EQ(ValueIn("listen: [443, 7443]", "listen"), "443,7443");
  EXPECT_EQ(ValueIn("listen: [a=systemd, 7443]", "listen"), "a=systemd,7443");
}

TEST(FlagValuesTest, OrdinarySpellingsAreTaken) {
  const std::tuple<const char*, const char*, const char*> kCases[] = {
      {"balance", "leastconn", "least-conn"},
      {"balance", "RoundRobin", "round-robin"},
      {"engine", "iouring", "io_uring"},
      {"slow-start", "5min", "5m"},
      {"workers", "auto", "0"},
      {"prefer-local", "1", "true"},
      {"prefer-local", "n", "false"},
      {"prefer-local", "Off", "false"},
  };
  for (const auto& [flag, written, meant] : kCases) {
    EXPECT_EQ(ValueIn(absl::StrCat(flag, ": ", written), flag), meant);
  }
}

TEST(FlagValuesTest, AListIsNotReadPastItsLimits) {
  std::string text;
  for (size_t i = 0; i < kMaxListItems; ++i) text += "a,";
  EXPECT_EQ(ListValue().Read(text).value().size(), kMaxListItems);
  EXPECT_EQ(ListValue().Read(text + "a").status().message(), "at most 65536 items are allowed");
  EXPECT_FALSE(ListValue().Read(std::string(1025, 'a')).ok());
}

}  // namespace
}  // namespace apilb
