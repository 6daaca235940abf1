// Puts numbers, and text that came from users or backends, into messages.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace apilb {

// Writes each byte outside printable ASCII as \xNN, so that it cannot drive a terminal.
std::string Printable(std::string_view text);

// Returns `text` as Printable does, in single quotes, and cut to a length that suits a one-line
// error.
std::string Quoted(std::string_view text);

// Editors on Windows begin a UTF-8 file with a byte order mark. The YAML and JSON libraries skip
// it themselves; this function is for plain text, such as a token.
std::string_view WithoutByteOrderMark(std::string_view text);

// The candidate that `word` is most likely a mistyping of. Empty if none is close.
std::string_view Nearest(std::string_view word, std::span<const std::string_view> candidates);

// Writes a duration in its two largest units, as in "45s", "3m20s" and "5d2h".
std::string RoughDuration(std::chrono::milliseconds duration);
// Writes a count with its noun, as in "1 connection" and "2 connections".
std::string Counted(uint64_t count, const std::string& noun);

}  // namespace apilb
