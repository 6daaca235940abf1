#include "dataplane/wire/client_hello.h"

namespace apilb {
namespace {

// A record starts with its type, two bytes of version and two of length. A handshake message, which
// may span records, starts with its type and three bytes of length.
constexpr size_t kRecordHeader = 5;
constexpr size_t kMessageHeader = 4;
constexpr uint8_t kHandshakeRecord = 22;
constexpr uint8_t kMajorVersion = 3;
constexpr uint8_t kHelloMessage = 1;

size_t BigEndian(std::string_view bytes) {
  size_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

}  // namespace

FirstFlight FirstFlightReader::Read(std::string_view bytes) {
  if (bytes.size() > kMaxClientHello) return FirstFlight::kOther;
  size_t received = received_;
  for (size_t at = at_; at < bytes.size();) {
    at_ = at;
    received_ = received;
    const std::string_view record = bytes.substr(at);
    if (record[0] != kHandshakeRecord) return FirstFlight::kOther;
    if (record.size() > 1 && record[1] != kMajorVersion) return FirstFlight::kOther;
    if (record.size() < kRecordHeader) break;
    const size_t length = BigEndian(record.substr(3, 2));
    at += kRecordHeader + length;
    if (length == 0 || at > kMaxClientHello) return FirstFlight::kOther;

    const std::string_view payload = record.substr(kRecordHeader, length);
    if (received < kMessageHeader) payload.copy(&header_[received], kMessageHeader - received);
    const size_t announced = received + length;
    received += payload.size();
    if (received > 0 && header_[0] != kHelloMessage) return FirstFlight::kOther;
    if (received < kMessageHeader) continue;

    const size_t message = kMessageHeader + BigEndian({&header_[1], kMessageHeader - 1});
    if (announced > message || kRecordHeader + message > kMaxClientHello) {
      return FirstFlight::kOther;
    }
    if (received == message) {
      return at == bytes.size() ? FirstFlight::kClientHello : FirstFlight::kOther;
    }
  }
  return FirstFlight::kPartial;
}

size_t SizeOfHelloRecord(std::string_view bytes) {
  const bool is_hello = bytes.size() > kRecordHeader && bytes[0] == kHandshakeRecord &&
                        bytes[1] == kMajorVersion && bytes[kRecordHeader] == kHelloMessage;
  return is_hello ? kRecordHeader + BigEndian(bytes.substr(3, 2)) : 0;
}

bool IsFatalAlert(std::string_view bytes) {
  constexpr uint8_t kAlertRecord = 21;
  constexpr uint8_t kFatal = 2;
  return bytes.size() == kRecordHeader + 2 && bytes[0] == kAlertRecord &&
         bytes[1] == kMajorVersion && BigEndian(bytes.substr(3, 2)) == 2 &&
         bytes[kRecordHeader] == kFatal;
}

}  // namespace apilb
