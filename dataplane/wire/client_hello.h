// The little of TLS that apilb reads: above all the end of a client's first flight, the only bytes
// that are safe to send twice.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace apilb {

// The longest ClientHello that is replayed: 16 KiB, and the header of the record that holds it.
inline constexpr size_t kMaxClientHello = 16 * 1024 + 5;

enum class FirstFlight : uint8_t {
  kPartial,      // Nothing yet, or the start of what may become a ClientHello.
  kClientHello,  // Exactly one ClientHello, in one or more handshake records.
  kOther,        // Anything else, such as a ClientHello that is too long or has bytes after it.
};

// Classifies a first flight as it arrives, in time that is linear in its size however it is cut up.
class FirstFlightReader {
 public:
  // `bytes` is everything that the client has sent. More bytes never turn kOther into something
  // else.
  FirstFlight Read(std::string_view bytes);

 private:
  // Where the latest record begins. Those before it need not be read again.
  uint16_t at_ = 0;
  uint16_t received_ = 0;         // Of the handshake message, up to there.
  std::array<char, 4> header_{};  // Of the handshake message.
};

// The size of the record that `bytes` begin with, if a ClientHello begins in it. Otherwise 0.
size_t SizeOfHelloRecord(std::string_view bytes);

// Whether `bytes` are one fatal alert in plaintext.
bool IsFatalAlert(std::string_view bytes);

}  // namespace apilb
