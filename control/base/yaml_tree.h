// Reads one YAML document as a tree, with its aliases and merge keys resolved, in bounded time and
// memory. The config file and kubeconfigs are both read this way. yaml-cpp's own YAML::Node would
// ignore merge keys, hide repeated keys, and have no limits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace apilb {

inline constexpr int kMaxYamlDepth = 64;
inline constexpr size_t kMaxYamlTagBytes = 256;
inline constexpr size_t kMaxYamlTextBytes = 16 << 20;  // With the aliases written out.

struct YamlLimits {
  // The most line ends and punctuation marks that the text may have, even within strings.
  int marks = 128 * 1024;
  // The most keys and values. An alias counts as all that it stands for, so this also bounds a walk
  // of the whole tree.
  size_t values = 256 * 1024;
};

// yaml-cpp can only be stopped by an exception, so the code that reads a tree reports by one too.
struct YamlError : std::runtime_error {
  YamlError(int at, const std::string& why) : std::runtime_error(why), line(at) {}
  int line;  // Counts from 1.
};

// The message is yaml-cpp's own, and may quote the text.
struct YamlSyntaxError : YamlError {
  using YamlError::YamlError;
};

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

// `text` is in UTF-8, UTF-16 or UTF-32. Throws YamlError past a limit, and for a repeated key, a
// cycle or a second document. Since the text may hold secrets, only a YamlSyntaxError quotes any of
// it other than `public_keys`.
YamlNode::Pointer ParseYamlTree(std::string text, std::span<const std::string_view> public_keys,
                                YamlLimits limits = {});

}  // namespace apilb
