#include "control/config/list_words.h"

#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "control/config/config_file.h"
#include "control/config/settings.h"

namespace apilb {
namespace {

// The backends with commas between them, or the error.
std::string BackendsIn(const std::string& yaml) {
  const auto config = ParseConfig(yaml, "f");
  if (!config.ok()) return std::string(config.status().message());
  return ToSettings(FromSettings(config->settings).value()).at("backends");
}

TEST(ListWordsTest, AServerLineIsRefusedWithTheWay) {
  EXPECT_EQ(BackendsIn("backends:\n- 192.0.2.12\n- 192.0.2.13 backup\n"),
            "f:3: backends: '192.0.2.13 backup' has several words; write one backend per item, "
            "with no options, and for a backup run 'apilbctl add 192.0.2.13 --priority=1'");
  for (const char* yaml : {
           "backends: [cp.test other]",
           "backends:\n- \"cp.test\\tother\"",
           "backends: cp.test backup",
           "backends: a, cp.test BACKUP, b",
           "backends: cp.test weight=5;",
           "backends: |\n  a\n  server label cp.test check\n",
       }) {
    EXPECT_TRUE(BackendsIn(yaml).ends_with("'apilbctl add cp.test --priority=1'")) << yaml;
  }
  EXPECT_FALSE(FromSettings({{"backends", "a down"}}).ok());
  EXPECT_EQ(BackendsIn("listen:\n- :1 :2"),
            "f:2: listen: ':1 :2' has several words; write one value per item");
}

TEST(ListWordsTest, BlanksStillSeparateHostsAndAHostMayBeNamedBackup) {
  const std::pair<const char*, const char*> kCases[] = {
      {"backends: a b", "a,b"},
      {"backends: a, b", "a,b"},
      {"backends: a backup.test", "a,backup.test"},
      {"backends: backup", "backup"},
      {"backends: a , backup", "a,backup"},
      {"backends: [' a ', backup]", "a,backup"},
      {"backends: |\n  a\n  backup\n", "a,backup"},
      {"backends:\n- |\n  a\n  backup\n", "a,backup"},
  };
  for (const auto& [yaml, backends] : kCases) EXPECT_EQ(BackendsIn(yaml), backends);
}

}  // namespace
}  // namespace apilb
