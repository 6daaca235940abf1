// One YAML document as a tree, with its aliases and merge keys resolved. YAML::Node would ignore
// merge keys, hide repeated keys, and have no limits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace apilb {

// These count an alias as all that it stands for, so they also bound a walk of the whole tree.
inline constexpr size_t kMaxYamlValues = 256 * 1024;
inline constexpr size_t kMaxYamlTextBytes = 16 * 1024 * 1024;

struct YamlNode {
  enum class Kind : uint8_t { kNull, kScalar, kSequence, kMapping };
  using Pointer = std::shared_ptr<const YamlNode>;  // An alias shares its anchor's node.
  struct Field {
    Pointer key;  // A scalar.
    Pointer value;
  };

  // A null node if this is no mapping or lacks `key`.
  const YamlNode& operator[](std::string_view key) const;

  Kind kind = Kind::kNull;
  bool is_merge_key = false;
  int line = 0;
  std::string text;                          // Of a scalar.
  std::vector<Pointer> items;                // Of a sequence.
  std::map<std::string_view, Field> fields;  // Of a mapping, by the text of the key.
};

// Throws YamlError: past a limit, and for a repeated key, a cycle or a second document. Since the
// text may hold secrets, only a YamlSyntaxError quotes any of it other than `public_keys`.
YamlNode::Pointer ParseYamlTree(const std::string& text,
                                std::span<const std::string_view> public_keys);

}  // namespace apilb
