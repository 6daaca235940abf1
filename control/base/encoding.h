// Recognises UTF-16 and UTF-32, in which Windows tools save text.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace apilb {

// The default is UTF-8, or any other encoding that has ASCII as it is.
struct Encoding {
  size_t unit_bytes = 1;
  bool big_endian = false;

  bool is_wide() const { return unit_bytes > 1; }
  // The bytes that stand for an ASCII character.
  std::string Unit(char ascii) const;
  // The end of a sentence that refuses wide text: "is in UTF-16LE; save it as ...".
  std::string Refusal() const;
};

// Goes by the first character, as YAML does: a byte order mark, or ASCII beside zero bytes.
Encoding EncodingOf(std::string_view bytes);

}  // namespace apilb
