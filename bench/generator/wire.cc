#include "bench/generator/wire.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <string>

namespace apilb::load {
namespace {

// A record of 251 bytes that holds a ClientHello of 247, of version 0xbeef.
constexpr std::string_view kPreamble("\x16\x03\x01\x00\xfb\x01\x00\x00\xf7\xbe\xef", 11);
constexpr size_t kHeaderSize = kPreamble.size() + sizeof(Request);
constexpr size_t kPeriod = 4093;

std::string MakePattern() {
  std::string bytes(kPeriod + kMaxSlice, 0);
  std::minstd_rand random;
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = i < kPeriod ? static_cast<char>(random() >> 8) : bytes[i - kPeriod];
  }
  return bytes;
}

}  // namespace

std::array<char, kRequestSize> Request::Encode() const {
  std::array<char, kRequestSize> bytes;
  kPreamble.copy(bytes.data(), kPreamble.size());
  std::memcpy(&bytes[kPreamble.size()], this, sizeof(Request));
  Pattern(position, kRequestSize - kHeaderSize).copy(&bytes[kHeaderSize], kRequestSize);
  return bytes;
}

std::optional<Request> Request::Decode(std::string_view bytes) {
  if (bytes.size() != kRequestSize || !bytes.starts_with(kPreamble)) return std::nullopt;
  Request request;
  std::memcpy(&request, &bytes[kPreamble.size()], sizeof(Request));
  if (!MatchesPattern(request.position, bytes.substr(kHeaderSize))) return std::nullopt;
  return request;
}

bool IsForeign(std::string_view bytes) {
  return !kPreamble.starts_with(bytes.substr(0, kPreamble.size()));
}

std::string_view Pattern(uint64_t position, size_t size) {
  static const std::string pattern = MakePattern();
  return std::string_view(pattern).substr(position % kPeriod, size);
}

bool MatchesPattern(uint64_t position, std::string_view bytes) {
  // Past the first period the bytes are compared with themselves, which stays in the cache.
  const size_t head = std::min(bytes.size(), kPeriod);
  return bytes.starts_with(Pattern(position, head)) && bytes.starts_with(bytes.substr(head));
}

}  // namespace apilb::load
