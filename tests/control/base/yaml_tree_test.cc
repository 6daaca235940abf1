#include "control/base/yaml_tree.h"

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"

namespace apilb {
namespace {

// The fields of the mapping under "x", or the error.
std::string FieldsOfX(const std::string& yaml) {
  constexpr std::string_view kPublic[] = {"a"};
  try {
    const YamlNode::Pointer root = ParseYamlTree(yaml, kPublic);
    std::string text;
    for (const auto& [key, field] : (*root)["x"].fields) {
      text.append(key).append("=").append(field.value->text).append(" ");
    }
    return text;
  } catch (const YamlError& error) {
    return std::to_string(error.line) + ": " + error.what();
  }
}

std::string Times(int count, const std::string& text) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST(YamlTreeTest, MergesAsYamlDoes) {
  const std::string anchors = "p: &p {a: 1, b: 1}\nq: &q {b: 2, c: 2}\nr: &r {<<: *p, a: 3}\n";
  const std::pair<const char*, const char*> kCases[] = {
      {"x: {<<: *p}", "a=1 b=1 "},
      {"x: {a: 0, <<: *p, b: null}", "a=0 b= "},
      {"x: {<<: [*p, *q]}", "a=1 b=1 c=2 "},
      {"x: {<<: [*q, *p]}", "a=1 b=2 c=2 "},
      {"x: {<<: *r}", "a=3 b=1 "},
      {"x: {<<: {<<: *q, c: 4}}", "b=2 c=4 "},
      {"<<: {x: *q}", "b=2 c=2 "},
      {"x: {!!merge <<: *p}", "a=1 b=1 "},
      {"x: {'<<': *p}", "<<= "},
      {"x: {!!str <<: *p}", "<<= "},
      {"x: *p\n---\n", "a=1 b=1 "},
  };
  for (const auto& [yaml, fields] : kCases) EXPECT_EQ(FieldsOfX(anchors + yaml), fields) << yaml;
}

TEST(YamlTreeTest, RefusesWhatIsAmbiguous) {
  const std::pair<const char*, const char*> kCases[] = {
      {"a: 1\n'a': 2", "2: 'a' is already set on line 1"},
      {"secret: 1\nsecret: 2", "2: a key is already set on line 1"},
      {"<<: {}\n<<: {}", "2: '<<' is already set on line 1; write '<<: [*a, *b]'"},
      {"<<: base", "1: '<<' takes a mapping"},
      {"<<: [[{}]]", "1: '<<' takes a mapping"},
      {"x: &x\n  <<: *x", "2: an alias stands inside its own anchor"},
      {"x: &x [[*x]]", "1: an alias stands inside its own anchor"},
      {"[a]: 1", "1: a key must be a string"},
      {"a: 1\n---\na: 2", "2: expected one YAML document"},
      {",", "1: "},
  };
  for (const auto& [yaml, start] : kCases) {
    EXPECT_TRUE(FieldsOfX(yaml).starts_with(start)) << FieldsOfX(yaml);
  }
}

TEST(YamlTreeTest, HasLimits) {
  std::string laughs = "l0: &l0 [a, a]\n";
  for (int i = 1; i < 40; ++i) {
    const std::string name = "l" + std::to_string(i), below = "*l" + std::to_string(i - 1);
    absl::StrAppend(&laughs, name, ": &", name, " [", below, ", ", below, "]\n");
  }
  std::string wide = "{";
  for (int i = 0; i < 5000; ++i) wide += "k" + std::to_string(i) + ": v, ";
  wide += "}";
  const std::pair<std::string, const char*> kCases[] = {
      {"x: [" + std::string(YamlLimits().marks, ',') + "]", "131072 lines and punctuation marks"},
      {Times(YamlLimits().marks + 1, "-\r"), "131072 lines and punctuation marks"},
      {Times(kMaxYamlDepth + 1, "- "), "deeper than 64"},
      {"%TAG ! " + std::string(kMaxYamlTagBytes, 't') + "\n---\n!a b", "more than 256 bytes"},
      {laughs, "262144 values"},
      {"m: &m " + wide + "\nx: [" + Times(100, "{<<: *m}, ") + "]", "262144 values"},
      {Times(60, "{<<: ") + wide + Times(60, "}"), "262144 values"},
      {"s: &s " + std::string(65536, 's') + "\nx: [" + Times(256, "*s, ") + "]", "16 MiB"},
  };
  for (const auto& [yaml, limit] : kCases) {
    EXPECT_NE(FieldsOfX(yaml).find(limit), std::string::npos) << yaml.substr(0, 40);
  }
  EXPECT_EQ(FieldsOfX(Times(kMaxYamlDepth, "- ")), "");
  EXPECT_EQ(FieldsOfX(std::string(YamlLimits().marks, '\n')), "");
}

}  // namespace
}  // namespace apilb
