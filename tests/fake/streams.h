// Bytes for tests to send.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace apilb {

// Bytes that depend on the seed and never repeat, so that a lost, doubled or moved one shows. A
// longer run with the same seed starts with a shorter one.
std::string Noise(size_t size, uint64_t seed = 0);

// A ClientHello whose body is `body_size` bytes of noise, in records of at most `record_size`.
std::string MakeClientHello(size_t body_size = 200, uint64_t seed = 0, size_t record_size = 16384);

// A well-formed one that asks for `server_name`, after another extension.
std::string MakeHelloFor(const std::string& server_name, size_t record_size = 16384);

// A fatal alert in plaintext.
std::string MakeAlert(uint8_t description = 40);

}  // namespace apilb
