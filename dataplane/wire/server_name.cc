#include "dataplane/wire/server_name.h"

#include <cstdint>

#include "absl/strings/ascii.h"
#include "dataplane/wire/client_hello.h"

namespace apilb {
namespace {

constexpr size_t kLongestServerName = 255;

// Reads TLS fields from the front of a byte string. Past the end of the string, every field is
// empty.
class TlsFields {
 public:
  explicit TlsFields(std::string_view bytes) : rest_(bytes) {}

  std::string_view Bytes(size_t count) {
    const bool fits = count <= rest_.size();
    const std::string_view taken = rest_.substr(0, fits ? count : 0);
    rest_.remove_prefix(fits ? count : rest_.size());
    return taken;
  }
  size_t Number(size_t width) {
    size_t number = 0;
    for (const char byte : Bytes(width)) number = number << 8 | static_cast<uint8_t>(byte);
    return number;
  }
  // Reads a field that is preceded by its length.
  std::string_view Vector(size_t length_width) { return Bytes(Number(length_width)); }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

std::string_view NameInHelloBody(std::string_view body) {
  constexpr size_t kVersionAndRandom = 34;
  TlsFields hello(body);
  hello.Bytes(kVersionAndRandom);
  hello.Vector(1);  // The session.
  hello.Vector(2);  // Cipher suites.
  hello.Vector(1);  // Compression methods.
  for (TlsFields extensions(hello.Vector(2)); !extensions.rest().empty();) {
    const bool is_server_name = extensions.Number(2) == 0;
    TlsFields extension(extensions.Vector(2));
    for (TlsFields names(is_server_name ? extension.Vector(2) : ""); !names.rest().empty();) {
      const bool is_host_name = names.Number(1) == 0;
      if (const std::string_view name = names.Vector(2); is_host_name) return name;
    }
  }
  return {};
}

}  // namespace

std::optional<std::string> ServerNameIn(std::string_view bytes) {
  constexpr std::string_view kRecordStart = "\x16\x03";
  constexpr size_t kFirstMessageByte = 5;
  if (!kRecordStart.starts_with(bytes.substr(0, 2)) ||
      (bytes.size() > kFirstMessageByte && bytes[kFirstMessageByte] != 1)) {
    return "";
  }
  // Whatever follows the ClientHello, such as early data, is of no concern.
  std::string message;
  for (TlsFields records(bytes.substr(0, kMaxClientHello)); records.Bytes(2) == kRecordStart;) {
    records.Bytes(1);
    message.append(records.Vector(2));
    TlsFields fields(message);
    fields.Bytes(1);
    if (const size_t length = fields.Number(3); message.size() >= 4 + length) {
      std::string name(NameInHelloBody(fields.Bytes(length)));
      if (name.ends_with('.')) name.pop_back();
      return name.size() <= kLongestServerName ? absl::AsciiStrToLower(name) : "";
    }
  }
  return std::nullopt;
}

}  // namespace apilb
