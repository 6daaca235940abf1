#include "control/kubernetes/readable_json.h"

#include <algorithm>
#include <charconv>
#include <cstddef>

#include "absl/strings/ascii.h"
#include "control/kubernetes/objects.h"

namespace apilb {
namespace {

constexpr size_t kUnicodeEscapeSize = 6;

// The length of the string that `text` begins with, including its quotes.
size_t JsonStringSize(std::string_view text) {
  size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return std::min(end + 1, text.size());
}

// The length of the list that `text` begins with, or npos if the list does not end.
size_t JsonListSize(std::string_view text) {
  size_t depth = 0;
  for (size_t at = 0; at < text.size();) {
    if (text[at] == '[') ++depth;
    if (text[at] == ']' && --depth == 0) return at + 1;
    at += text[at] == '"' ? JsonStringSize(text.substr(at)) : 1;
  }
  return std::string_view::npos;
}

// Whether `text` begins with the escape of one of the 1,024 surrogates that start at `first`.
bool BeginsWithSurrogate(std::string_view text, unsigned first) {
  if (!text.starts_with("\\u") || text.size() < kUnicodeEscapeSize) return false;
  unsigned unit = 0;
  std::from_chars(&text[2], text.data() + kUnicodeEscapeSize, unit, 16);
  return unit >= first && unit < first + 1024;
}

bool IsPlainInJson(char byte) { return absl::ascii_isascii(byte) && byte != '\\'; }

void AppendReadableString(std::string_view text, std::string& out) {
  while (!text.empty()) {
    size_t size = std::ranges::find_if_not(text, IsPlainInJson) - text.begin();
    const bool is_high_surrogate = BeginsWithSurrogate(text, 0xD800);
    if (size > 0) {
      out += text.substr(0, size);
    } else if (text.front() != '\\') {
      size = std::ranges::find_if(text, absl::ascii_isascii) - text.begin();
      const std::string quoted = DumpKubeJson(std::string(text.substr(0, size)));
      out.append(quoted, 1, quoted.size() - 2);
    } else if (is_high_surrogate && BeginsWithSurrogate(text.substr(kUnicodeEscapeSize), 0xDC00)) {
      size = 2 * kUnicodeEscapeSize;
      out += text.substr(0, size);
    } else if (is_high_surrogate || BeginsWithSurrogate(text, 0xDC00)) {
      size = kUnicodeEscapeSize;
      out += "\\ufffd";
    } else {
      size = std::min<size_t>(2, text.size());
      out += text.substr(0, size);
    }
    text.remove_prefix(size);
  }
}

}  // namespace

std::string MakeJsonReadable(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  for (size_t quote = text.find('"'); quote != text.npos; quote = text.find('"')) {
    out += text.substr(0, quote);
    const std::string_view string = text.substr(quote, JsonStringSize(text.substr(quote)));
    AppendReadableString(string, out);
    text.remove_prefix(quote + string.size());
    if (string != R"("managedFields")") continue;

    // A label or an annotation may have the same name, but its value is never a list.
    const size_t value = text.find_first_not_of(": \t\r\n");
    if (value == text.npos || text[value] != '[') continue;
    const size_t size = JsonListSize(text.substr(value));
    if (size == text.npos) break;
    out.append(text.substr(0, value)).append("[]");
    text.remove_prefix(value + size);
  }
  return out.append(text);
}

}  // namespace apilb
