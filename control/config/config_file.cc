#include "control/config/config_file.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "control/base/text.h"

namespace apilb {
namespace {

constexpr const char* kQuotingAdvice = "put quotes around a value that starts with '[', ':' or '*'";

// Builds a Config from the parser's events, and throws at the first that does not fit. A tree of
// YAML::Node would hide repeated keys, and be built in full however deep it is.
class ConfigBuilder final : public YAML::EventHandler {
 public:
  Config Take() { return std::move(config_); }

 private:
  enum class Expect : uint8_t { kMapping, kKey, kValue, kItem, kNothing };

  [[noreturn]] static void Refuse(const YAML::Mark& mark, const std::string& why) {
    throw YAML::Exception(mark, why);
  }

  [[noreturn]] void RefuseShape(const YAML::Mark& mark) const {
    if (expect_ == Expect::kMapping || expect_ == Expect::kKey) {
      Refuse(mark, "expected 'flag-name: value', with a space after the colon");
    }
    const char* wanted = flag_->kind == Flag::Kind::kList ? "a flat list" : "a single value";
    Refuse(mark, absl::StrCat(std::string(flag_->name), ": expected ", wanted,
                              "; check brackets and indentation, and ", kQuotingAdvice));
  }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (expect_ == Expect::kNothing) Refuse(mark, "expected one YAML document; join them");
  }
  void OnDocumentEnd() override { expect_ = Expect::kNothing; }

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {
    if (expect_ != Expect::kMapping) RefuseShape(mark);
    expect_ = Expect::kKey;
  }
  void OnMapEnd() override {}

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/,
                       YAML::anchor_t /*anchor*/, YAML::EmitterStyle::value /*style*/) override {
    if (expect_ != Expect::kValue || flag_->kind != Flag::Kind::kList) RefuseShape(mark);
    expect_ = Expect::kItem;
  }
  void OnSequenceEnd() override { Set(absl::StrJoin(std::exchange(items_, {}), ",")); }

  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& text) override {
    if (expect_ == Expect::kKey) return OnKey(mark, text);
    if (expect_ == Expect::kValue) return Set(text);
    if (expect_ != Expect::kItem) RefuseShape(mark);
    Check(mark, text);
    items_.push_back(text);
  }
  void OnNull(const YAML::Mark& mark, YAML::anchor_t /*anchor*/) override {
    if (expect_ == Expect::kKey) RefuseShape(mark);
    if (expect_ == Expect::kValue) Set("");
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t /*anchor*/) override {
    Refuse(mark, "aliases are not supported; write the value out");
  }

  void OnKey(const YAML::Mark& mark, const std::string& key) {
    flag_ = FindFlag(key);
    if (flag_ == nullptr) {
      std::vector<std::string_view> names;
      for (const Flag& flag : Flags()) names.push_back(flag.name);
      const std::string nearest(Nearest(key, names));
      Refuse(mark, absl::StrCat("unknown key ", Quoted(key), "; ",
                                nearest.empty() ? "the keys are the flags in 'apilb --help'"
                                                : "did you mean '" + nearest + "'?"));
    }
    const auto [first, is_new] = config_.lines.emplace(flag_->name, mark.line + 1);
    if (!is_new) {
      Refuse(mark, absl::StrCat(first->first, ": already set on line ", first->second,
                                "; keep one of them"));
    }
    key_mark_ = mark;
    expect_ = Expect::kValue;
  }

  void Check(const YAML::Mark& mark, const std::string& text) const {
    Options scratch;
    if (const absl::Status status = flag_->read(text, scratch); !status.ok()) {
      Refuse(mark, absl::StrCat(std::string(flag_->name), ": ", status.message()));
    }
  }

  void Set(const std::string& text) {
    Check(key_mark_, text);
    config_.settings.emplace(flag_->name, text);
    expect_ = Expect::kKey;
  }

  Config config_;
  Expect expect_ = Expect::kMapping;
  const Flag* flag_ = nullptr;  // Of the last key.
  YAML::Mark key_mark_;
  std::vector<std::string> items_;
};

}  // namespace

absl::StatusOr<Config> ParseConfig(const std::string& text, std::string_view path) {
  const auto error_at = [&](const YAML::Mark& mark, const std::string& message) {
    return absl::InvalidArgumentError(
        Printable(absl::StrCat(std::string(path), ":", std::max(mark.line, 0) + 1, ": ", message)));
  };
  ConfigBuilder builder;
  try {
    // YAML ends a line at a lone CR too. To yaml-cpp, a comment would swallow the whole file.
    std::istringstream stream(absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}}));
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::ParserException& error) {
    return error_at(error.mark, absl::StrCat("not valid YAML (", error.msg.substr(0, 100),
                                             "); indent with spaces, and ", kQuotingAdvice));
  } catch (const YAML::Exception& error) {
    return error_at(error.mark, error.msg);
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
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxConfigBytes + 1, '\0');
  file.read(text.data(), text.size());
  if (!file.is_open() || file.bad()) {
    return unreadable(absl::StrCat(std::strerror(errno), "; check --config"));
  }
  text.resize(file.gcount());
  if (text.size() > kMaxConfigBytes) return unreadable("it is over the limit of 256 KiB");
  return ParseConfig(text, path);
}

}  // namespace apilb
