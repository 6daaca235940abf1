#include "control/credentials/stray_ca.h"

#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "control/base/bounded_yaml.h"
#include "control/base/text.h"

namespace apilb {
namespace {

constexpr std::string_view kCaKeys[] = {"certificate-authority", "certificate-authority-data"};

// The key for a CA that `text` is, holds or nearly is. Empty if there is none.
std::string_view CaKeyLike(const std::string& text) {
  const std::string lower = absl::AsciiStrToLower(text);
  for (const std::string_view key : {kCaKeys[1], kCaKeys[0]}) {
    if (absl::StrContains(lower, std::string(key))) return key;
  }
  // Nearest would take any part of the name, such as "data". A long text only costs it time.
  const bool comparable = lower.size() >= std::string_view("certificate").size() &&
                          lower.size() <= 2 * kCaKeys[1].size();
  return comparable ? Nearest(lower, kCaKeys) : std::string_view();
}

[[noreturn]] void RefuseMisplacedCa(int line, std::string_view key) {
  throw YamlError(line, Quoted(key) +
                            " has no effect here; put it directly under 'cluster:', indented as "
                            "'server' is");
}

void RefuseCaKeysOf(const YamlNode& map, const YamlNode& cluster) {
  for (const auto& [name, field] : map.fields) {
    // Real merge keys have been resolved by now.
    if (name.starts_with("<<")) {
      throw YamlError(field.key->line,
                      "this merges nothing; write <<: *NAME, with the space and no quotes");
    }
    const std::string_view meant = CaKeyLike(field.key->text);
    if (meant.empty()) continue;
    if (name != meant) {
      throw YamlError(field.key->line, "unknown key; did you mean " + Quoted(meant) +
                                           ", with a space after the colon?");
    }
    // In its right place it was left empty, which means no CA.
    if (&map != &cluster) RefuseMisplacedCa(field.key->line, meant);
  }
}

void RefuseCaKeysBelow(const YamlNode& node, const YamlNode& cluster) {
  RefuseCaKeysOf(node, cluster);
  for (const auto& [name, field] : node.fields) RefuseCaKeysBelow(*field.value, cluster);
  for (const YamlNode::Pointer& item : node.items) RefuseCaKeysBelow(*item, cluster);
}

// A line that is indented too far can continue the value above it.
void RefuseSwallowedCa(const YamlNode& cluster) {
  for (const auto& [name, field] : cluster.fields) {
    const size_t gap = field.value->text.find_first_of(" \n");
    if (gap == std::string::npos) continue;
    const std::string_view swallowed = CaKeyLike(field.value->text.substr(gap));
    if (!swallowed.empty()) RefuseMisplacedCa(field.value->line, swallowed);
  }
}

// yaml-cpp takes a last line that has no colon for a key. If that is a path, or "-----" in base64,
// it was wrapped off the line of the CA.
void RefuseLooseValue(const YamlNode& map) {
  for (const auto& [name, field] : map.fields) {
    if (field.value->kind != YamlNode::Kind::kNull) continue;
    if (name.starts_with("LS0t") || name.find_first_of("/.") != std::string_view::npos) {
      throw YamlError(field.key->line,
                      "this value has no key, and the CA has no value; put them on one line");
    }
  }
}

}  // namespace

void RefuseStrayCa(const YamlNode& root, const YamlNode& cluster,
                   std::span<const YamlNode* const> entries) {
  RefuseCaKeysOf(root, cluster);
  for (const YamlNode* entry : entries) RefuseCaKeysBelow(*entry, cluster);
  // A dash too many starts an item without a name.
  for (const YamlNode::Pointer& entry : root["clusters"].items) {
    if ((*entry)["name"].text.empty()) RefuseCaKeysBelow(*entry, cluster);
  }
  RefuseSwallowedCa(cluster);
  if (cluster.fields.contains(kCaKeys[0]) || cluster.fields.contains(kCaKeys[1])) {
    RefuseLooseValue(root);
    for (const YamlNode* entry : entries) RefuseLooseValue(*entry);
    RefuseLooseValue(cluster);
  }
}

}  // namespace apilb
