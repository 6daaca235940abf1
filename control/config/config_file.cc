#include "control/config/config_file.h"

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "control/base/bounded_yaml.h"
#include "control/base/text.h"
#include "control/config/configured_backend.h"
#include "control/config/list_words.h"

namespace apilb {
namespace {

constexpr const char* kQuotingAdvice = "put quotes around a value that starts with '[', ':' or '*'";

// Builds a Config from YAML's events, and throws at the first that does not fit.
class ConfigBuilder {
 public:
  Config Take() { return std::move(config_); }

  void OnEvent(const YamlEvent& event) {
    const int line = event.line;
    switch (event.kind) {
      case YamlEvent::Kind::kDocument:
        if (std::exchange(has_document_, true)) {
          throw YamlError(line, "expected one YAML document; join them");
        }
        return;
      case YamlEvent::Kind::kMapping:
        if (expect_ == Expect::kItem && in_backends()) {
          backend_ = {.line = line};
          expect_ = Expect::kBackendKey;
          return;
        }
        if (expect_ != Expect::kMapping) RefuseShape(line);
        expect_ = Expect::kKey;
        return;
      case YamlEvent::Kind::kSequence:
        if (expect_ != Expect::kValue || flag_->kind != Flag::Kind::kList) RefuseShape(line);
        expect_ = Expect::kItem;
        return;
      case YamlEvent::Kind::kEnd:
        if (expect_ == Expect::kBackendKey) return EndBackend();
        if (expect_ == Expect::kItem) Set(absl::StrJoin(std::exchange(items_, {}), ","));
        return;
      case YamlEvent::Kind::kScalar:
        return OnScalar(line, std::string(event.text));
      case YamlEvent::Kind::kNull:
        if (expect_ == Expect::kKey || expect_ == Expect::kBackendKey) RefuseShape(line);
        if (expect_ == Expect::kBackendValue) return OnBackendValue(backend_.key_line, "");
        if (expect_ == Expect::kValue) Set("");
        return;
      case YamlEvent::Kind::kAlias:
        throw YamlError(line, "aliases are not supported; write the value out");
    }
  }

 private:
  enum class Expect : uint8_t { kMapping, kKey, kValue, kItem, kBackendKey, kBackendValue };

  // An item of `backends` that is a mapping, so far.
  struct BackendItem {
    int line = 0;
    int key_line = 0;
    std::string key;
    std::optional<std::string> address;
    std::string attributes;  // As they follow the address in --backends.
  };

  bool in_backends() const { return flag_->name == "backends"; }

  [[noreturn]] void RefuseShape(int line) const {
    if (expect_ == Expect::kMapping || expect_ == Expect::kKey) {
      throw YamlError(line, "expected 'flag-name: value', with a space after the colon");
    }
    const char* wanted = flag_->kind == Flag::Kind::kList ? "a flat list" : "a single value";
    if (expect_ >= Expect::kBackendKey) wanted = "an item such as {address: dr-1, priority: 1}";
    throw YamlError(line, absl::StrCat(std::string(flag_->name), ": expected ", wanted,
                                       "; check brackets and indentation, and ", kQuotingAdvice));
  }

  void OnScalar(int line, const std::string& text) {
    if (expect_ == Expect::kKey) return OnKey(line, text);
    if (expect_ == Expect::kValue) return Set(text);
    if (expect_ == Expect::kBackendValue) return OnBackendValue(line, text);
    if (expect_ == Expect::kBackendKey) {
      backend_.key = absl::AsciiStrToLower(text);
      backend_.key_line = line;
      expect_ = Expect::kBackendValue;
      return;
    }
    if (expect_ != Expect::kItem) RefuseShape(line);
    if (in_backends()) Require(line, CheckBackendItem(text));
    Check(line, text);
    items_.push_back(text);
  }

  void OnBackendValue(int line, const std::string& text) {
    expect_ = Expect::kBackendKey;
    if (backend_.key == "address") {
      if (backend_.address) Refuse(line, "a backend has one address; begin the next with '- '");
      Require(line, ParseBackendSpec(text, 1).status());
      backend_.address = absl::StripAsciiWhitespace(text);
      return;
    }
    if (absl::StrContains(backend_.key + text, '+') || absl::StrContains(backend_.key, '=')) {
      RefuseShape(line);
    }
    absl::StrAppend(&backend_.attributes, "+", backend_.key, "=", absl::StripAsciiWhitespace(text));
    Require(backend_.key_line, ParseConfiguredBackend("any" + backend_.attributes, 1).status());
  }

  void EndBackend() {
    if (!backend_.address) {
      Refuse(backend_.line, "this item has no address; write {address: dr-1, priority: 1}");
    }
    items_.push_back(*backend_.address + backend_.attributes);
    expect_ = Expect::kItem;
  }

  void OnKey(int line, const std::string& key) {
    flag_ = FindFlag(key);
    if (flag_ == nullptr) {
      std::vector<std::string_view> names;
      for (const Flag& flag : Flags()) names.push_back(flag.name);
      const std::string nearest(Nearest(key, names));
      throw YamlError(line,
                      absl::StrCat("unknown key ", Quoted(key), "; ",
                                   nearest.empty() ? "the keys are the flags in 'apilb --help'"
                                                   : "did you mean '" + nearest + "'?"));
    }
    const auto [first, is_new] = config_.lines.emplace(flag_->name, line);
    if (!is_new) {
      throw YamlError(line, absl::StrCat(first->first, ": already set on line ", first->second,
                                         "; keep one of them"));
    }
    key_line_ = line;
    expect_ = Expect::kValue;
  }

  [[noreturn]] void Refuse(int line, const std::string& why) const {
    throw YamlError(line, absl::StrCat(std::string(flag_->name), ": ", why));
  }

  void Require(int line, const absl::Status& status) const {
    if (!status.ok()) Refuse(line, std::string(status.message()));
  }

  void Check(int line, const std::string& text) const {
    Options scratch;
    Require(line, flag_->read(text, scratch));
  }

  void Set(const std::string& text) {
    Check(key_line_, text);
    config_.settings.emplace(flag_->name, text);
    expect_ = Expect::kKey;
  }

  Config config_;
  bool has_document_ = false;
  Expect expect_ = Expect::kMapping;
  const Flag* flag_ = nullptr;  // Of the last key.
  int key_line_ = 0;
  std::vector<std::string> items_;
  BackendItem backend_;
};

}  // namespace

absl::StatusOr<Config> ParseConfig(const std::string& text, std::string_view path) {
  const auto error_at = [&](int line, const std::string& message) {
    return absl::InvalidArgumentError(
        Printable(absl::StrCat(std::string(path), ":", line, ": ", message)));
  };
  ConfigBuilder builder;
  try {
    ReadYaml(text, [&](const YamlEvent& event) { builder.OnEvent(event); });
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
