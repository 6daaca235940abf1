#include "control/base/bounded_yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/mark.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "control/base/encoding.h"

namespace apilb {
namespace {

int YamlLine(const YAML::Mark& mark) { return std::max(mark.line, 0) + 1; }

// YAML ends a line at a lone CR too. To yaml-cpp, a comment would swallow the rest of the file.
void ReplaceLoneCarriageReturns(std::string& text) {
  const Encoding encoding = EncodingOf(text);
  const size_t step = encoding.unit_bytes;
  const std::string cr = encoding.Unit('\r'), lf = encoding.Unit('\n');
  for (size_t i = 0; i + step <= text.size(); i += step) {
    if (text.compare(i, step, cr) == 0 && text.compare(i + step, step, lf) != 0) {
      text.replace(i, step, lf);
    }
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

// Passes yaml-cpp's events on while they are within the limits.
class YamlEventRelay final : public YAML::EventHandler {
 public:
  explicit YamlEventRelay(const std::function<void(const YamlEvent&)>& on_event)
      : on_event_(on_event) {}

 private:
  using Kind = YamlEvent::Kind;

  void OnDocumentStart(const YAML::Mark& mark) override {
    on_event_({Kind::kDocument, YamlLine(mark)});
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    on_event_({Kind::kNull, YamlLine(mark), anchor});
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    on_event_({Kind::kAlias, YamlLine(mark), anchor});
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    CheckTag(mark, tag);
    // "?" is the tag of a scalar that has neither quotes nor a tag.
    const bool is_merge_key = text == "<<" && (tag == "?" || tag == "tag:yaml.org,2002:merge");
    on_event_({Kind::kScalar, YamlLine(mark), anchor, text, is_merge_key});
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

  void Open(Kind kind, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor) {
    CheckTag(mark, tag);
    if (++depth_ > kMaxYamlDepth) {
      throw YamlError(YamlLine(mark), absl::StrCat("the YAML nests deeper than ", kMaxYamlDepth,
                                                   " levels; check brackets and indentation"));
    }
    on_event_({kind, YamlLine(mark), anchor});
  }
  void Close() {
    --depth_;
    on_event_({Kind::kEnd});
  }

  // The prefix of a %TAG directive is copied for each node that uses it.
  static void CheckTag(const YAML::Mark& mark, const std::string& tag) {
    if (tag.size() <= kMaxYamlTagBytes) return;
    throw YamlError(YamlLine(mark),
                    absl::StrCat("a YAML tag has more than ", kMaxYamlTagBytes,
                                 " bytes; put quotes around a value that starts with '!'"));
  }

  const std::function<void(const YamlEvent&)>& on_event_;
  int depth_ = 0;
};

}  // namespace

void ReadYaml(std::string text, const std::function<void(const YamlEvent&)>& on_event,
              int most_marks) {
  ReplaceLoneCarriageReturns(text);
  CheckYamlMarks(text, most_marks);
  std::istringstream stream(text);
  YamlEventRelay relay(on_event);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(relay)) {
    }
  } catch (const YAML::Exception& error) {
    throw YamlSyntaxError(YamlLine(error.mark), error.msg);
  }
}

}  // namespace apilb
