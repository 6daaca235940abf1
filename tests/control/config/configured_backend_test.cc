#include "control/config/configured_backend.h"

#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "control/config/config_file.h"
#include "control/config/settings.h"

namespace apilb {
namespace {

// Such as "a:6443 1 0 0", in the order of ForEachAttribute. Or the error.
std::string ConfiguredIn(const std::string& yaml) {
  const auto config = ParseConfig(yaml, "f");
  if (!config.ok()) return std::string(config.status().message());
  const auto options = FromSettings(config->settings);
  if (!options.ok()) return std::string(options.status().message());
  const ConfiguredBackends backends = BackendsWithAttributes(*options).value();
  EXPECT_EQ(BackendsWithAttributes(FromSettings(ToSettings(*options)).value()).value(), backends);
  std::string text;
  for (const auto& [spec, attributes] : backends) {
    absl::StrAppend(&text, text.empty() ? "" : ", ", spec.ToString());
    ForEachAttribute(
        [&text](const AttributeRule&, auto value) { absl::StrAppend(&text, " ", value); },
        attributes);
  }
  return text;
}

TEST(ConfiguredBackendTest, EveryWayToWriteAttributesGivesTheSame) {
  for (const char* yaml : {
           "backends:\n- a\n- {address: '[::1]:7', priority: 1, weight: 2, max-connections: 50}",
           "backends:\r\n- address: A\r\n\r\n- Weight: 2\r\n  max_connections: '50'\r\n"
           "  address: '[::1]:7'  # The backup.\r\n  priority: 1\r\n",
           R"({"backends": ["a", {"address": "[::1]:7", "weight": 2, "priority": 1,)"
           R"( "max-connections": 50}]})",
           "backends: a,[::1]:7+priority=1+weight=2+max-connections=50",
           "backends: [a, {address: a, weight: 1}, "
           "'[::1]:7+weight=2+priority=1+MAX_CONNECTIONS=50']",
       }) {
    EXPECT_EQ(ConfiguredIn(yaml), "[::1]:7 2 1 50, a:6443 1 0 0") << yaml;
  }
}

TEST(ConfiguredBackendTest, AMistakeIsNamedWithItsLine) {
  const std::pair<const char*, std::string> kCases[] = {
      {"- address: a\n  weigth: 2", "f:3: backends: a backend has no 'weigth'; beside its address"},
      {"- address: a\n  backup: true", "f:3: backends: a backend has no 'backup'"},
      {"- a:\n    priority: 1", "f:3: backends: expected an item such as {address: dr-1"},
      {"- address: a\n  weight: 0", "f:3: backends: weight: '0' is not a whole number from 1"},
      {"- address: a\n  weight:\n- b", "f:3: backends: weight: '' is not a whole number"},
      {"- address: a\n  weight: 2\n  weight: 2", "f:4: 'weight' is already set on line 3"},
      {"- address: a\n  weight: 2\n  Weight: 2", "f:4: backends: weight is given twice"},
      {"- address: a\n  weight: 2+priority=1", "f:3: backends: expected an item such as"},
      {"- address: a\n  address: b", "f:3: 'address' is already set on line 2"},
      {"- address: a\n  Address: b", "f:3: backends: a backend has one address"},
      {"- address: a\n- priority: 1", "f:3: backends: this item has no address"},
      {"- address: a,b", "f:2: backends: 'a,b' is not a backend"},
      {"- address: [a]", "f:2: backends: expected an item such as"},
      {"- a+max-connections=4194305", "f:2: backends: max-connections: '4194305' is not a whole"},
      {"- a\n- {address: A, priority: 1}", "--backends: a:6443 is listed twice, with different"},
  };
  for (const auto& [items, expected] : kCases) {
    EXPECT_EQ(ConfiguredIn(absl::StrCat("backends:\n", items)).substr(0, expected.size()),
              expected);
  }
}

}  // namespace
}  // namespace apilb
