// Reads YAML as a series of events, in time and memory that are linear in the text and bounded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace apilb {

inline constexpr int kMaxYamlMarks = 128 * 1024;  // Line ends and punctuation, wherever they stand.
inline constexpr int kMaxYamlDepth = 64;
inline constexpr size_t kMaxYamlTagBytes = 256;

// yaml-cpp can only be stopped by an exception, so those who read its events report by one too.
struct YamlError : std::runtime_error {
  YamlError(int at, const std::string& why) : std::runtime_error(why), line(at) {}
  int line;  // Counts from 1.
};

// The message is yaml-cpp's own, and may quote the text.
struct YamlSyntaxError : YamlError {
  using YamlError::YamlError;
};

struct YamlEvent {
  enum class Kind : uint8_t {
    kDocument,  // One node follows.
    kNull,
    kScalar,
    kAlias,
    kSequence,  // Its items follow, then kEnd.
    kMapping,   // Keys and values follow in turn, then kEnd.
    kEnd,
  };

  Kind kind;
  int line = 0;           // Counts from 1. kEnd has none.
  size_t anchor = 0;      // The one that the node defines or the alias names, if not 0.
  std::string_view text;  // Of a scalar. Valid during the call.
  bool is_merge_key = false;
};

// `text` is in UTF-8, UTF-16 or UTF-32, with any line ends. Throws YamlError, as `on_event` may.
// It must limit the documents: at a stray comma, yaml-cpp finds empty ones without end.
void ReadYaml(std::string text, const std::function<void(const YamlEvent&)>& on_event,
              int most_marks = kMaxYamlMarks);

}  // namespace apilb
