#include "tests/fake/streams.h"

#include <cstring>

#include "tests/fake/dice.h"

namespace apilb {
namespace {

std::string BigEndian(size_t value, int width) {
  std::string bytes;
  while (width-- > 0) bytes += static_cast<char>(value >> (8 * width));
  return bytes;
}

std::string HelloWithBody(const std::string& body, size_t record_size) {
  const std::string message = "\x01" + BigEndian(body.size(), 3) + body;
  std::string records;
  for (size_t at = 0; at < message.size(); at += record_size) {
    const std::string fragment = message.substr(at, record_size);
    records += "\x16\x03\x01" + BigEndian(fragment.size(), 2) + fragment;
  }
  return records;
}

}  // namespace

std::string Noise(size_t size, uint64_t seed) {
  Dice dice(seed);
  std::string bytes(size + sizeof(uint64_t), '\0');
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    const uint64_t word = dice.Roll();
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  bytes.resize(size);
  return bytes;
}

std::string MakeClientHello(size_t body_size, uint64_t seed, size_t record_size) {
  return HelloWithBody(Noise(body_size, seed), record_size);
}

std::string MakeHelloFor(const std::string& server_name, size_t record_size) {
  const auto sized = [](const std::string& bytes, int width) {
    return BigEndian(bytes.size(), width) + bytes;
  };
  const std::string names = sized(BigEndian(0, 1) + sized(server_name, 2), 2);
  const std::string extensions =
      BigEndian(21, 2) + sized(Noise(9), 2) + BigEndian(0, 2) + sized(names, 2);
  return HelloWithBody("\3\3" + Noise(32) + sized(Noise(32), 1) + sized("\x13\1", 2) +
                           sized(BigEndian(0, 1), 1) + sized(extensions, 2),
                       record_size);
}

std::string MakeAlert(uint8_t description) {
  return {21, 3, 3, 0, 2, 2, static_cast<char>(description)};
}

}  // namespace apilb
