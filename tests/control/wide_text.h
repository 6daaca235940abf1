#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace apilb {

struct WideText {
  std::string encoding;
  std::string bytes;
};

// `ascii` in UTF-16 and UTF-32, in each byte order, with and without a byte order mark.
inline std::vector<WideText> WideForms(std::string_view ascii) {
  std::vector<WideText> forms;
  for (const int bits : {16, 32}) {
    for (const bool big : {false, true}) {
      for (std::u32string points : {U"", U"\uFEFF"}) {
        points.append(ascii.begin(), ascii.end());
        WideText form{"UTF-" + std::to_string(bits) + (big ? "BE" : "LE")};
        for (const char32_t point : points) {
          for (int shift = 0; shift < bits; shift += 8) {
            form.bytes.push_back(static_cast<char>(point >> (big ? bits - 8 - shift : shift)));
          }
        }
        forms.push_back(form);
      }
    }
  }
  return forms;
}

}  // namespace apilb
