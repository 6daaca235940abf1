// Recognises the start of a TLS handshake, without decrypting anything. A client's first flight is
// what it sends before the server has answered. If that is exactly one ClientHello, apilb can
// safely send it again to another backend, which is true of no other bytes.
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

// Classifies one client's first flight as it arrives. The total time is linear in the flight's
// size, however many pieces it comes in.
class FirstFlightReader {
 public:
  // `bytes` is everything that the client has sent. More bytes never turn kOther into something
  // else.
  FirstFlight Read(std::string_view bytes);

 private:
  // The offset of the latest record. Earlier records need not be read again.
  uint16_t at_ = 0;
  uint16_t received_ = 0;  // How many bytes of the handshake message the earlier records hold.
  std::array<char, 4> header_{};  // The handshake message's type and length.
};

// If `bytes` begin with a record that starts a ClientHello, returns that record's size. Otherwise
// returns 0.
size_t SizeOfHelloRecord(std::string_view bytes);

// Whether `bytes` are one fatal alert in plaintext.
bool IsFatalAlert(std::string_view bytes);

}  // namespace apilb
