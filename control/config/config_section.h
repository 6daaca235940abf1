// One mapping from flag names to values in the config file: the top level, or a pool.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "control/base/yaml_tree.h"
#include "control/config/settings.h"

namespace apilb {

inline constexpr const char* kQuotingAdvice =
    "put quotes around a value that starts with '[', ':' or '*'";

// Lines count from 1.
struct ConfigSection {
  Settings settings;                 // Each value is valid by itself.
  std::map<std::string, int> lines;  // The line of each key.
  int line = 0;                      // The line of a pool's name.
};

// Reads the sections of one config file. Its methods throw YamlError at the first mistake.
class SectionReader {
 public:
  // `most_items` limits the items in all lists of the file together. An alias can repeat a long
  // string of items in every pool, which the limits of the YAML count as one value each time.
  explicit SectionReader(size_t most_items) : most_items_(most_items) {}

  // Reads the flags, and skips `pools` and the keys that begin with "x-", which hold anchors.
  ConfigSection ReadTopLevel(const YamlNode& mapping);
  ConfigSection ReadPool(const YamlNode& mapping);

 private:
  void ReadSetting(const Flag& flag, const YamlNode::Field& field, ConfigSection& section);

  const size_t most_items_;
  size_t items_ = 0;
};

// Returns the fields of a mapping in the order of their lines.
std::vector<YamlNode::Field> FieldsInOrder(const YamlNode& mapping);

}  // namespace apilb
