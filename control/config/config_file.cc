#include "control/config/config_file.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "control/base/files.h"
#include "control/base/result.h"
#include "control/base/text.h"
#include "control/base/yaml_tree.h"
#include "control/config/bad_flag.h"
#include "control/config/config_section.h"
#include "control/config/pool_settings.h"
#include "dataplane/base/descriptor.h"

namespace apilb {
namespace {

absl::Status ErrorAtLine(std::string_view path, int line, const absl::Status& error) {
  return absl::InvalidArgumentError(
      Printable(absl::StrCat(std::string(path), ":", line, ": ", error.message())));
}

// Returns the keys that the error for a repeated key may quote.
std::vector<std::string_view> ConfigKeys() {
  std::vector<std::string_view> keys = {"pools", "address", "weight", "priority"};
  for (const Flag& flag : Flags()) keys.push_back(flag.name);
  return keys;
}

// Returns the entries under `pools`, whose number and names it has checked.
std::vector<YamlNode::Field> PoolFields(const YamlNode& pools) {
  if (pools.kind != YamlNode::Kind::kMapping && pools.kind != YamlNode::Kind::kNull) {
    throw YamlError(pools.line,
                    "pools: expected 'NAME:' for each pool, with its keys indented below");
  }
  std::vector<YamlNode::Field> fields = FieldsInOrder(pools);
  if (fields.size() > kMaxPools) {
    throw YamlError(fields[kMaxPools].key->line,
                    absl::StrCat("pools: at most ", kMaxPools, " are allowed"));
  }
  for (const YamlNode::Field& field : fields) {
    if (const absl::Status status = CheckPoolName(field.key->text); !status.ok()) {
      throw YamlError(field.key->line, absl::StrCat("pools: ", status.message()));
    }
  }
  return fields;
}

}  // namespace

absl::StatusOr<Config> ParseConfig(const std::string& text, std::string_view path) {
  std::string pool = kDefaultPool;  // The pool that is being read.
  try {
    const YamlNode::Pointer root = ParseYamlTree(text, ConfigKeys(), kConfigLimits);
    SectionReader reader(kConfigLimits.values);
    Config config{reader.ReadTopLevel(*root)};
    config.is_blank = root->kind == YamlNode::Kind::kNull;
    for (const auto& [name, value] : PoolFields((*root)["pools"])) {
      pool = name->text;
      config.pools[pool] = reader.ReadPool(*value);
      config.pools[pool].line = name->line;
    }
    return config;
  } catch (const YamlSyntaxError& error) {
    return ErrorAtLine(path, error.line,
                       absl::InvalidArgumentError(absl::StrCat(
                           "not valid YAML (", std::string(error.what()).substr(0, 100),
                           "); indent with spaces, and ", kQuotingAdvice)));
  } catch (const YamlError& error) {
    return ErrorAtLine(path, error.line, InPool(pool, absl::InvalidArgumentError(error.what())));
  }
}

absl::StatusOr<Config> ReadConfig(const std::string& path) {
  const auto unreadable = [&](const std::string& why) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read the config file ", Printable(path), ": ", why));
  };
  // A pipe would be empty when a reload reads it again.
  if (std::error_code ignored;
      std::filesystem::is_other(path, ignored) || std::filesystem::is_directory(path, ignored)) {
    return unreadable("it is not a regular file; check --config");
  }
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return unreadable(absl::StrCat(std::strerror(errno), "; check --config"));
  const absl::StatusOr<std::string> text = ReadFromStart(file.get(), kMaxConfigBytes + 1);
  if (!text.ok()) return unreadable(std::string(text.status().message()));
  if (text->size() > kMaxConfigBytes) return unreadable("it is over the limit of 4 MiB");
  return ParseConfig(*text, path);
}

absl::StatusOr<std::vector<PoolOptions>> PoolsOf(const Config& config) {
  std::vector<PoolOptions> pools;
  for (const auto& [name, section] : config.pools) {
    APILB_ASSIGN_OR_RETURN(pools.emplace_back(), PoolFromSettings(name, section.settings));
  }
  std::ranges::sort(pools, {},
                    [&config](const PoolOptions& pool) { return config.pools.at(pool.name).line; });
  return pools;
}

absl::Status Locate(const absl::Status& error, const std::string& path, const Config& config,
                    const Settings& overridden) {
  const ErrorSubject subject = SubjectOf(error);
  const auto pool = config.pools.find(subject.pool);
  const bool in_pool = pool != config.pools.end();
  const ConfigSection& section = in_pool ? pool->second : config;
  const auto key = section.lines.find(subject.flag);
  if (key == section.lines.end() || (!in_pool && overridden.contains(subject.flag))) {
    return in_pool ? ErrorAtLine(path, section.line, error) : error;
  }
  // The file writes the flag without its dashes, so the message does too.
  std::string message(error.message());
  if (const size_t dashes = message.find("--" + subject.flag); dashes != message.npos) {
    message.erase(dashes, 2);
  }
  return ErrorAtLine(path, key->second, absl::InvalidArgumentError(message));
}

}  // namespace apilb
