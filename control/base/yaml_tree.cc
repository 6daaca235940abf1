#include "control/base/yaml_tree.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/base/bounded_yaml.h"
#include "control/base/text.h"

namespace apilb {
namespace {

class YamlTreeBuilder {
 public:
  explicit YamlTreeBuilder(std::span<const std::string_view> public_keys)
      : public_keys_(public_keys) {}

  YamlNode::Pointer root() const { return root_; }

  void OnEvent(const YamlEvent& event) {
    // A last line of "---" opens a second document, which does no harm while it is empty.
    documents_ += event.kind == Event::kDocument;
    if (documents_ == 2 && (event.kind == Event::kDocument || event.kind == Event::kNull)) return;
    if (documents_ > 1) {
      throw YamlError(event.line, "expected one YAML document; join them, or check indentation");
    }
    switch (event.kind) {
      case Event::kDocument:
        return;
      case Event::kNull:
        Open(Kind::kNull, event);
        return Close();
      case Event::kScalar:
        Open(Kind::kScalar, event);
        return Close();
      case Event::kAlias:
        return OnAlias(event);
      case Event::kSequence:
        return Open(Kind::kSequence, event);
      case Event::kMapping:
        return Open(Kind::kMapping, event);
      case Event::kEnd:
        return Close();
    }
  }

 private:
  using Event = YamlEvent::Kind;
  using Kind = YamlNode::Kind;

  struct Cost {
    size_t values = 0;
    size_t bytes = 0;
  };
  struct Anchored {
    YamlNode::Pointer node;
    Cost cost;
  };
  struct Unfinished {
    std::shared_ptr<YamlNode> node;
    size_t anchor;
    Cost spent_before;
    YamlNode::Pointer key;  // Awaits its value.
    YamlNode::Field merge;  // Applied last, so that explicit keys win wherever they stand.
  };

  void Spend(Cost cost, int line) {
    spent_.values += cost.values;
    spent_.bytes += cost.bytes;
    if (spent_.values <= kMaxYamlValues && spent_.bytes <= kMaxYamlTextBytes) return;
    throw YamlError(line, absl::StrCat("with its aliases written out, the YAML has more than ",
                                       kMaxYamlValues, " values or ", kMaxYamlTextBytes >> 20,
                                       " MiB of text; remove what is not used"));
  }

  void Open(Kind kind, const YamlEvent& event) {
    auto node = std::make_shared<YamlNode>(
        YamlNode{kind, event.is_merge_key, event.line, std::string(event.text)});
    unfinished_.push_back({std::move(node), event.anchor, spent_});
    Spend({1, event.text.size()}, event.line);
  }

  void Close() {
    const Unfinished last = std::move(unfinished_.back());
    unfinished_.pop_back();
    if (last.merge.key) Merge(last.merge, *last.node);
    if (last.anchor != 0) {
      anchored_[last.anchor] = {
          last.node,
          {spent_.values - last.spent_before.values, spent_.bytes - last.spent_before.bytes}};
    }
    Attach(last.node);
  }

  void OnAlias(const YamlEvent& event) {
    // yaml-cpp refuses an anchor that it has not met, so one that is missing here is unfinished.
    const auto found = anchored_.find(event.anchor);
    if (found == anchored_.end()) {
      throw YamlError(event.line, "an alias stands inside its own anchor; write the value out");
    }
    Spend(found->second.cost, event.line);
    Attach(found->second.node);
  }

  void Attach(YamlNode::Pointer node) {
    if (unfinished_.empty()) {
      root_ = std::move(node);
      return;
    }
    Unfinished& parent = unfinished_.back();
    if (parent.node->kind == Kind::kSequence) {
      parent.node->items.push_back(std::move(node));
    } else if (parent.key) {
      const YamlNode::Pointer key = std::exchange(parent.key, nullptr);
      YamlNode::Field& field = key->is_merge_key ? parent.merge : parent.node->fields[key->text];
      if (field.key) RefuseRepeat(*key, field.key->line);
      field = {key, std::move(node)};
    } else if (node->kind == Kind::kScalar) {
      parent.key = std::move(node);
    } else {
      throw YamlError(node->line, "a key must be a string; check colons, commas and brackets");
    }
  }

  [[noreturn]] void RefuseRepeat(const YamlNode& key, int first_line) const {
    const bool is_public = key.is_merge_key || std::ranges::count(public_keys_, key.text) != 0;
    throw YamlError(
        key.line,
        absl::StrCat(is_public ? Quoted(key.text) : "a key", " is already set on line ", first_line,
                     "; ", key.is_merge_key ? "write '<<: [*a, *b]'" : "keep one of them"));
  }

  // In a list of mappings, the earlier wins.
  void Merge(const YamlNode::Field& merge, YamlNode& into) {
    const bool is_list = merge.value->kind == Kind::kSequence;
    for (const auto& from : is_list ? std::span(merge.value->items) : std::span(&merge.value, 1)) {
      if (from->kind != Kind::kMapping) {
        throw YamlError(merge.key->line,
                        "'<<' takes a mapping or a list of them; write '<<: *name'");
      }
      for (const auto& field : from->fields) {
        // Merges inside merges copy a field once for each level, with no alias to charge it to.
        Spend({1, field.first.size()}, merge.key->line);
        into.fields.insert(field);
      }
    }
  }

  const std::span<const std::string_view> public_keys_;
  YamlNode::Pointer root_ = std::make_shared<YamlNode>();
  std::vector<Unfinished> unfinished_;  // From the root inwards.
  std::map<size_t, Anchored> anchored_;
  Cost spent_;
  int documents_ = 0;
};

}  // namespace

const YamlNode& YamlNode::operator[](std::string_view key) const {
  static const auto* const absent = new YamlNode;
  const auto found = fields.find(key);
  return found == fields.end() ? *absent : *found->second.value;
}

YamlNode::Pointer ParseYamlTree(const std::string& text,
                                std::span<const std::string_view> public_keys) {
  YamlTreeBuilder builder(public_keys);
  ReadYaml(text, [&](const YamlEvent& event) { builder.OnEvent(event); });
  return builder.root();
}

}  // namespace apilb
