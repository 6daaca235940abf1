#include "control/base/encoding.h"

#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace apilb {

std::string Encoding::Unit(char ascii) const {
  std::string unit(unit_bytes, '\0');
  (big_endian ? unit.back() : unit.front()) = ascii;
  return unit;
}

std::string Encoding::Refusal() const {
  const std::string name = absl::StrCat("UTF-", 8 * unit_bytes, big_endian ? "BE" : "LE");
  return absl::StrCat("is in ", name, "; save it as UTF-8, or convert it with 'iconv -f ", name,
                      " -t UTF-8'");
}

Encoding EncodingOf(std::string_view bytes) {
  constexpr uint32_t kMarkCodePoint = 0xFEFF;
  // UTF-32 comes first, since its little-endian form starts as that of UTF-16 does.
  for (const Encoding wide : {Encoding{4, false}, {4, true}, {2, false}, {2, true}}) {
    if (bytes.size() < wide.unit_bytes) continue;
    uint32_t first = 0;
    for (size_t i = 0; i < wide.unit_bytes; ++i) {
      const uint8_t byte = bytes[wide.big_endian ? i : wide.unit_bytes - 1 - i];
      first = (first << 8) | byte;
    }
    if (first == kMarkCodePoint ||
        (first < 0x80 && (absl::ascii_isprint(first) || absl::ascii_isspace(first)))) {
      return wide;
    }
  }
  return {};
}

}  // namespace apilb
