#include "control/config/config_file.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "control/base/bounded_yaml.h"
#include "control/base/files.h"
#include "control/base/result.h"
#include "control/base/text.h"
#include "control/config/config_section.h"
#include "control/config/pool_settings.h"
#include "dataplane/descriptor.h"

namespace apilb {
namespace {

// Builds a Config from YAML's events, and throws at the first that does not fit. It reads the frame
// of the file and of `pools`, and leaves the flags to a SectionBuilder.
class ConfigBuilder {
 public:
  Config Take() { return std::move(config_); }
  // The one that is being read, or the default.
  std::string pool() const { return pool_ ? pool_name_ : kDefaultPool; }

  void OnEvent(const YamlEvent& event) {
    using Kind = YamlEvent::Kind;
    const int line = event.line;
    if (event.kind == Kind::kAlias) {
      throw YamlError(line, "aliases are not supported; write the value out");
    }
    if (event.kind == Kind::kDocument) {
      if (std::exchange(has_document_, true)) {
        throw YamlError(line, "expected one YAML document; join them");
      }
      return;
    }
    if (pool_) {
      if (pool_->OnEvent(event)) pool_.reset();
      return;
    }
    switch (expect_) {
      case Expect::kFlags:
        if (event.kind != Kind::kScalar || !top_.expects_key() || event.text != "pools") {
          top_.OnEvent(event);
        } else if (pools_line_ != 0) {
          throw YamlError(line,
                          absl::StrCat("pools: already set on line ", pools_line_, "; join them"));
        } else {
          pools_line_ = line;
          expect_ = Expect::kPools;
        }
        return;
      case Expect::kPools:
        if (event.kind != Kind::kMapping && event.kind != Kind::kNull) RefuseShape(line);
        expect_ = event.kind == Kind::kMapping ? Expect::kName : Expect::kFlags;
        return;
      case Expect::kName:
        if (event.kind == Kind::kScalar) return BeginPool(line, std::string(event.text));
        if (event.kind != Kind::kEnd) RefuseShape(line);
        expect_ = Expect::kFlags;
        return;
    }
  }

 private:
  enum class Expect : uint8_t { kFlags, kPools, kName };

  [[noreturn]] static void RefuseShape(int line) {
    throw YamlError(line, "pools: expected 'NAME:' for each pool, with its keys indented below");
  }

  void BeginPool(int line, const std::string& name) {
    if (const absl::Status status = CheckPoolName(name); !status.ok()) {
      throw YamlError(line, absl::StrCat("pools: ", status.message()));
    }
    const auto [pool, is_new] = config_.pools.try_emplace(name, ConfigSection{.line = line});
    if (!is_new) {
      throw YamlError(line, absl::StrCat("pool '", name, "': already described on line ",
                                         pool->second.line, "; keep one of them"));
    }
    if (config_.pools.size() > kMaxPools) {
      throw YamlError(line, absl::StrCat("pools: at most ", kMaxPools, " are allowed"));
    }
    pool_name_ = name;
    pool_.emplace(pool->second, SectionBuilder::Of::kPool);
  }

  Config config_;
  SectionBuilder top_{config_, SectionBuilder::Of::kApilb};
  std::optional<SectionBuilder> pool_;
  std::string pool_name_;
  bool has_document_ = false;
  Expect expect_ = Expect::kFlags;
  int pools_line_ = 0;
};

}  // namespace

absl::StatusOr<Config> ParseConfig(const std::string& text, std::string_view path) {
  ConfigBuilder builder;
  const auto error_at = [&](int line, const std::string& message) {
    const absl::Status error = InPool(builder.pool(), absl::InvalidArgumentError(message));
    return absl::InvalidArgumentError(
        Printable(absl::StrCat(std::string(path), ":", line, ": ", error.message())));
  };
  try {
    ReadYaml(
        text, [&](const YamlEvent& event) { builder.OnEvent(event); }, kMaxConfigMarks);
  } catch (const YamlSyntaxError& error) {
    return error_at(error.line,
                    absl::StrCat("not valid YAML (", std::string(error.what()).substr(0, 100),
                                 "); indent with spaces, and ", kQuotingAdvice));
  } catch (const YamlError& error) {
    return error_at(error.line, error.what());
  }
  return builder.Take();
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
  constexpr std::string_view kPool = "pool '";
  std::string message(error.message());
  const auto pool =
      message.starts_with(kPool)
          ? config.pools.find(message.substr(0, message.find("': ")).substr(kPool.size()))
          : config.pools.end();
  const ConfigSection& section = pool != config.pools.end() ? pool->second : config;
  int line = section.line;
  // An error names the flag at fault before any other.
  const size_t dashes = message.find("--", pool != config.pools.end() ? message.find("': ") : 0);
  if (dashes != std::string::npos) {
    const size_t end = message.find_first_of(" :,", dashes);
    const auto key = section.lines.find(message.substr(0, end).substr(dashes + 2));
    if (key != section.lines.end() && (&section != &config || !overridden.contains(key->first))) {
      line = key->second;
      message.erase(dashes, 2);
    }
  }
  if (line == 0) return error;
  return absl::InvalidArgumentError(absl::StrCat(Printable(path), ":", line, ": ", message));
}

}  // namespace apilb
