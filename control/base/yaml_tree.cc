#include "control/base/yaml_tree.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/mark.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/base/text.h"

namespace apilb {
namespace {

int YamlLine(const YAML::Mark& mark) { return std::max(mark.line, 0) + 1; }

// YAML also ends a line at a lone CR, but yaml-cpp does not, so a comment would swallow the lines
// after it. In UTF-16 and UTF-32 a CR has zero bytes around it; the same byte elsewhere in such
// text is part of another character.
void ReplaceLoneCarriageReturns(std::string& text) {
  const bool has_zeros = text.find('\0') != text.npos;
  for (size_t i = text.find('\r'); i != text.npos; i = text.find('\r', i + 1)) {
    if (has_zeros && ((i > 0 && text[i - 1] != '\0') || text[i + 1] != '\0')) continue;
    const size_t next = text.find_first_not_of('\0', i + 1);
    if (next == text.npos || text[next] != '\n') text[i] = '\n';
  }
}

// yaml-cpp may queue the tokens of a whole flow collection, at about 100 bytes each, before its
// first event. Each few tokens need one of these marks, which is a byte in every encoding.
void CheckYamlMarks(std::string_view text, int most) {
  constexpr std::string_view kMarks = "\n,:?[]{}&*!'\"";
  int marks = 0;
  int line = 1;
  for (const char c : text) {
    if (kMarks.find(c) != std::string_view::npos && ++marks > most) {
      throw YamlError(line, absl::StrCat("the YAML has more than ", most,
                                         " lines and punctuation marks; remove what is not used"));
    }
    line += c == '\n';
  }
}

// Builds the tree from yaml-cpp's events, and throws as soon as a limit is passed.
class YamlTreeBuilder final : public YAML::EventHandler {
 public:
  YamlTreeBuilder(std::span<const std::string_view> public_keys, size_t most_values)
      : public_keys_(public_keys), most_values_(most_values) {}

  YamlNode::Pointer root() const { return root_; }

 private:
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
    YamlNode::Pointer key;  // The key whose value comes next.
    // The merge key (<<), which is applied last so that explicit keys win wherever they stand.
    YamlNode::Field merge;
  };

  // A last line of "---" opens a second document, which does no harm while it is empty. A third is
  // always refused: at a stray comma, yaml-cpp finds empty documents without end.
  void OnDocumentStart(const YAML::Mark& mark) override {
    document_line_ = YamlLine(mark);
    if (++documents_ > 2) RefuseDocument();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (documents_ > 1) return;
    Open(Kind::kNull, mark, "", anchor);
    Close();
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    YamlNode& node = Open(Kind::kScalar, mark, tag, anchor);
    Spend({0, text.size()}, node.line);
    node.text = text;
    // "?" is the tag of a scalar that has neither quotes nor a tag.
    node.is_merge_key = text == "<<" && (tag == "?" || tag == "tag:yaml.org,2002:merge");
    Close();
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    // yaml-cpp refuses an anchor that it has not met, so one that is missing here is unfinished.
    const auto found = anchored_.find(anchor);
    if (found == anchored_.end()) {
      throw YamlError(YamlLine(mark), "an alias stands inside its own anchor; write the value out");
    }
    Spend(found->second.cost, YamlLine(mark));
    Attach(found->second.node);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    Open(Kind::kSequence, mark, tag, anchor);
  }
  void OnSequenceEnd() override { Close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    Open(Kind::kMapping, mark, tag, anchor);
  }
  void OnMapEnd() override { Close(); }

  [[noreturn]] void RefuseDocument() const {
    throw YamlError(document_line_, "expected one YAML document; join them, or check indentation");
  }

  void Spend(Cost cost, int line) {
    spent_.values += cost.values;
    spent_.bytes += cost.bytes;
    if (spent_.values <= most_values_ && spent_.bytes <= kMaxYamlTextBytes) return;
    throw YamlError(line, absl::StrCat("with its aliases written out, the YAML has more than ",
                                       most_values_, " values or ", kMaxYamlTextBytes >> 20,
                                       " MiB of text; remove what is not used"));
  }

  YamlNode& Open(Kind kind, const YAML::Mark& mark, const std::string& tag, size_t anchor) {
    const int line = YamlLine(mark);
    if (documents_ > 1) RefuseDocument();
    // The prefix of a %TAG directive is copied for each node that uses it.
    if (tag.size() > kMaxYamlTagBytes) {
      throw YamlError(line, absl::StrCat("a YAML tag has more than ", kMaxYamlTagBytes,
                                         " bytes; put quotes around a value that starts with '!'"));
    }
    const bool nests = kind == Kind::kSequence || kind == Kind::kMapping;
    if (nests && std::ssize(unfinished_) == kMaxYamlDepth) {
      throw YamlError(line, absl::StrCat("the YAML nests deeper than ", kMaxYamlDepth,
                                         " levels; check brackets and indentation"));
    }
    unfinished_.push_back(
        {std::make_shared<YamlNode>(YamlNode{kind, false, line}), anchor, spent_});
    Spend({1, 0}, line);
    return *unfinished_.back().node;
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
      throw YamlError(node->line,
                      "a key must be a string; check colons, commas and brackets, and put quotes "
                      "around a value that starts with '[' or ':'");
    }
  }

  [[noreturn]] void RefuseRepeat(const YamlNode& key, int first_line) const {
    const bool is_public = key.is_merge_key || std::ranges::count(public_keys_, key.text) != 0;
    throw YamlError(
        key.line,
        absl::StrCat(is_public ? Quoted(key.text) : "a key", " is already set on line ", first_line,
                     "; ", key.is_merge_key ? "write '<<: [*a, *b]'" : "keep one of them"));
  }

  // Applies a merge key (<<). If its value is a list of mappings, the earlier mapping wins.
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
  const size_t most_values_;
  YamlNode::Pointer root_ = std::make_shared<YamlNode>();
  std::vector<Unfinished> unfinished_;  // From the root inwards.
  std::map<size_t, Anchored> anchored_;
  Cost spent_;
  int documents_ = 0;
  int document_line_ = 0;  // Where the latest document starts.
};

}  // namespace

const YamlNode& YamlNode::operator[](std::string_view key) const {
  static const auto* const absent = new YamlNode;
  const auto found = fields.find(key);
  return found == fields.end() ? *absent : *found->second.value;
}

YamlNode::Pointer ParseYamlTree(std::string text, std::span<const std::string_view> public_keys,
                                YamlLimits limits) {
  ReplaceLoneCarriageReturns(text);
  CheckYamlMarks(text, limits.marks);
  std::istringstream stream(std::move(text));
  YamlTreeBuilder builder(public_keys, limits.values);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    throw YamlSyntaxError(YamlLine(error.mark), error.msg);
  }
  return builder.root();
}

}  // namespace apilb
