#include "dataplane/wire/short_records.h"

#include <cstddef>
#include <cstdint>

namespace apilb {
namespace {

constexpr size_t kTlsHeader = 5;
constexpr char kApplicationData = 23;
// The size of a WINDOW_UPDATE frame. RST_STREAM has the same size, and every request is longer.
constexpr size_t kWindowUpdate = 13;
constexpr size_t kTls13Adds = 17;
constexpr size_t kTls12Adds = 24;  // With the longest nonce and tag.

template <typename Predicate>
bool AllRecordsAre(std::string_view bytes, Predicate fits) {
  while (bytes.size() > kTlsHeader && bytes[0] == kApplicationData && bytes[3] == 0) {
    const size_t length = static_cast<uint8_t>(bytes[4]);
    if (bytes.size() < kTlsHeader + length || !fits(bytes.substr(kTlsHeader, length))) return false;
    bytes.remove_prefix(kTlsHeader + length);
  }
  return bytes.empty();
}

}  // namespace

// A record may hold an update for the connection and one for the stream.
bool OnlyAcknowledges(std::string_view bytes) {
  return AllRecordsAre(
      bytes, [](std::string_view body) { return body.size() <= 2 * kWindowUpdate + kTls12Adds; });
}

bool HasSizeOfReceipts(std::string_view bytes) {
  return AllRecordsAre(bytes, [](std::string_view body) {
    // Under TLS 1.2, Go begins a record with its number in the clear.
    const bool numbered = body.starts_with(std::string_view("\0\0\0\0", 4));
    const size_t added = numbered ? kTls12Adds : kTls13Adds;
    return body.size() <= kWindowUpdate + added || body.size() == 2 * kWindowUpdate + added;
  });
}

}  // namespace apilb
