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
            "f:3: backends: '192.0.2.13 backup' has several words; write one backend per item. "
            "To give it a weight, or to make it a backup, write '{address: \"192.0.2.13\", "
            "priority: 1}' in the config file, or run 'apilbctl add 192.0.2.13' with --weight=N or "
            "--priority=1");
  for (const char* yaml : {
           "backends: [cp.test other]",
           "backends:\n- cp.test,backup",
           "backends: cp.test standby",
           "backends:\n- \"cp.test\\tother\"",
           "backends: cp.test backup",
           "backends: a, cp.test BACKUP, b",
           "backends: cp.test weight=5;",
           "backends: |\n  a\n  server label cp.test check\n",
       }) {
    EXPECT_NE(BackendsIn(yaml).find("'apilbctl add cp.test'"), std::string::npos) << yaml;
  }
  EXPECT_FALSE(FromSettings({{"backends", "a down"}}).ok());
}

TEST(ListWordsTest, BlanksStillSeparateHostsAndAHostMayBeNamedBackup) {
  const std::pair<const char*, const char*> kCases[] = {
      {"backends: a b", "a,b"},
      {"backends: a, b", "a,b"},
      {"backends:\n- a, b\n- c.test d:1", "a,b,c.test,d:1"},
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
