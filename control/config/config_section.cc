#include "control/config/config_section.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "control/base/text.h"
#include "control/config/client_rules.h"
#include "control/config/configured_backend.h"
#include "control/config/flag_values.h"
#include "control/config/pool_settings.h"

namespace apilb {
namespace {

absl::StatusOr<const Flag*> FindTopLevelFlag(const std::string& key) {
  if (const Flag* flag = FindFlag(key)) return flag;
  std::vector<std::string_view> names = {"pools"};
  for (const Flag& flag : Flags()) names.push_back(flag.name);
  const std::string nearest(Nearest(key, names));
  return absl::InvalidArgumentError(absl::StrCat(
      "unknown key ", Quoted(key), "; ",
      nearest.empty() ? "the keys are the flags in 'apilb --help', and x-NAME for an anchor"
                      : "did you mean '" + nearest + "'?"));
}

const Flag& FlagOfKey(const absl::StatusOr<const Flag*>& found, const YamlNode& key) {
  if (!found.ok()) throw YamlError(key.line, std::string(found.status().message()));
  return **found;
}

std::vector<YamlNode::Field> FieldsOfSection(const YamlNode& section) {
  if (section.kind != YamlNode::Kind::kMapping && section.kind != YamlNode::Kind::kNull) {
    throw YamlError(section.line, "expected 'flag-name: value', with a space after the colon");
  }
  return FieldsInOrder(section);
}

bool IsSingleValue(const YamlNode& node) {
  return node.kind == YamlNode::Kind::kScalar || node.kind == YamlNode::Kind::kNull;
}

// Turns the value of one key into the text that its flag would have on the command line.
class FlagTextReader {
 public:
  explicit FlagTextReader(const Flag& flag) : flag_(flag) {}

  std::string Read(const YamlNode::Field& field) {
    const YamlNode& value = *field.value;
    std::string text = value.text;
    if (!IsSingleValue(value)) {
      const bool is_list = flag_.kind == Flag::Kind::kList;
      if (!is_list || value.kind != YamlNode::Kind::kSequence) {
        RefuseShape(value.line, is_list ? "a list" : "a single value");
      }
      AppendItems(value, text);
    }
    Check(field.key->line, text);
    return text;
  }

  [[noreturn]] void Refuse(int line, const std::string& why) const {
    throw YamlError(line, absl::StrCat(std::string(flag_.name), ": ", why));
  }

 private:
  static constexpr const char* kBackendShape = "an item such as {address: dr-1, priority: 1}";

  // A list inside a list gives its items, so that `[*office, *vpn]` joins two lists.
  void AppendItems(const YamlNode& list, std::string& text) {
    for (const YamlNode::Pointer& item : list.items) {
      if (item->kind == YamlNode::Kind::kSequence && !item->items.empty()) {
        AppendItems(*item, text);
      } else {
        if (++items_ > kMaxListItems) {
          Refuse(item->line, absl::StrCat("at most ", kMaxListItems, " items are allowed"));
        }
        absl::StrAppend(&text, text.empty() ? "" : ",", ItemText(*item));
      }
    }
  }

  std::string ItemText(const YamlNode& item) {
    if (item.kind == YamlNode::Kind::kMapping) {
      if (flag_.name != "backends") RefuseShape(item.line, "a flat list");
      return BackendText(item);
    }
    if (item.text.empty() && flag_.name == "frontends") {
      Refuse(item.line, "an item is empty, and no items would mean all frontends; name one");
    }
    Check(item.line, item.text);
    return item.text;
  }

  // Writes {address: dr-1, priority: 1} as dr-1+priority=1.
  std::string BackendText(const YamlNode& item) const {
    std::optional<std::string> address;
    std::string attributes;
    for (const auto& [key, value] : FieldsInOrder(item)) {
      if (!IsSingleValue(*value)) RefuseShape(value->line, kBackendShape);
      const std::string name = absl::AsciiStrToLower(key->text);
      const std::string text(absl::StripAsciiWhitespace(value->text));
      if (name == "address") {
        if (address) Refuse(key->line, "a backend has one address; begin the next with '- '");
        Require(key->line, ParseBackendSpec(text, 1).status());
        address = text;
        continue;
      }
      // "- cp-1:", whose port is missing, is a mapping with one key and no value.
      const bool is_lone_key = text.empty() && item.fields.size() == 1;
      if (is_lone_key || name.find_first_of("+=") != name.npos || text.find('+') != text.npos) {
        RefuseShape(key->line, kBackendShape);
      }
      absl::StrAppend(&attributes, "+", name, "=", text);
      Require(key->line, ParseConfiguredBackend("any" + attributes, 1).status());
    }
    if (!address) {
      Refuse(item.line, "this item has no address; write {address: dr-1, priority: 1}");
    }
    return *address + attributes;
  }

  void Check(int line, const std::string& text) {
    if (flag_.name == "allow") Require(line, CheckAllowIsNotEmpty(text));
    Require(line, flag_.read(text, scratch_));
  }

  void Require(int line, const absl::Status& status) const {
    if (!status.ok()) Refuse(line, std::string(status.message()));
  }

  [[noreturn]] void RefuseShape(int line, const char* wanted) const {
    Refuse(line, absl::StrCat("expected ", wanted, "; check brackets and indentation, and ",
                              kQuotingAdvice));
  }

  const Flag& flag_;
  size_t items_ = 0;
  Options scratch_;  // Receives the values that are read only to check them.
};

}  // namespace

ConfigSection SectionReader::ReadTopLevel(const YamlNode& mapping) {
  ConfigSection section;
  for (const YamlNode::Field& field : FieldsOfSection(mapping)) {
    const std::string& key = field.key->text;
    if (key == "pools" || key.starts_with("x-")) continue;
    ReadSetting(FlagOfKey(FindTopLevelFlag(key), *field.key), field, section);
  }
  return section;
}

ConfigSection SectionReader::ReadPool(const YamlNode& mapping) {
  ConfigSection section;
  for (const YamlNode::Field& field : FieldsOfSection(mapping)) {
    ReadSetting(FlagOfKey(FindPoolFlag(field.key->text), *field.key), field, section);
  }
  return section;
}

void SectionReader::ReadSetting(const Flag& flag, const YamlNode::Field& field,
                                ConfigSection& section) {
  FlagTextReader reader(flag);
  const int line = field.key->line;
  if (const auto [first, is_new] = section.lines.emplace(flag.name, line); !is_new) {
    reader.Refuse(line, absl::StrCat("already set on line ", first->second, "; keep one of them"));
  }
  std::string text = reader.Read(field);
  items_ += std::ranges::count_if(text, [](char c) { return c == ',' || c == '\n' || c == '\r'; });
  if (items_ > most_items_) {
    reader.Refuse(line, absl::StrCat("with their aliases written out, the lists have more than ",
                                     most_items_, " items in all; shorten them"));
  }
  section.settings.emplace(flag.name, std::move(text));
}

std::vector<YamlNode::Field> FieldsInOrder(const YamlNode& mapping) {
  std::vector<YamlNode::Field> fields;
  fields.reserve(mapping.fields.size());
  for (const auto& [key, field] : mapping.fields) fields.push_back(field);
  std::ranges::stable_sort(fields, {},
                           [](const YamlNode::Field& field) { return field.key->line; });
  return fields;
}

}  // namespace apilb
