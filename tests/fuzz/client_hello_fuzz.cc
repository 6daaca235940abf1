// The verdict on a first flight, and its server name, do not depend on how it was cut into packets,
// and nothing but one whole ClientHello is ever called safe to send twice.
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "dataplane/base/invariant.h"
#include "dataplane/wire/client_hello.h"
#include "dataplane/wire/server_name.h"

namespace apilb {
namespace {

size_t ReadBigEndian(std::string_view bytes) {
  size_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

// A second reading of the format, which joins the records first.
bool HoldsExactlyOneClientHello(std::string_view bytes) {
  std::string message;
  while (!bytes.empty()) {
    if (bytes.size() < 5 || bytes[0] != 22 || bytes[1] != 3) return false;
    const size_t length = ReadBigEndian(bytes.substr(3, 2));
    if (bytes.size() < 5 + length) return false;
    message += bytes.substr(5, length);
    bytes.remove_prefix(5 + length);
  }
  return message.size() >= 4 && message[0] == 1 &&
         ReadBigEndian(message.substr(1, 3)) == message.size() - 4;
}

void CheckFirstFlight(std::string_view bytes) {
  FirstFlightReader reader;
  FirstFlight before = reader.Read({});
  APILB_INVARIANT(before == FirstFlight::kPartial);
  for (size_t size = 1; size <= bytes.size(); ++size) {
    const std::string_view prefix = bytes.substr(0, size);
    const FirstFlight now = reader.Read(prefix);
    APILB_INVARIANT(now == FirstFlightReader().Read(prefix));
    if (before != FirstFlight::kPartial) APILB_INVARIANT(now == FirstFlight::kOther);
    if (size > kMaxClientHello) APILB_INVARIANT(now == FirstFlight::kOther);
    if (now == FirstFlight::kClientHello) APILB_INVARIANT(HoldsExactlyOneClientHello(prefix));
    if (now == FirstFlight::kPartial) APILB_INVARIANT(!HoldsExactlyOneClientHello(prefix));
    // Routing happens at the first verdict, and no later bytes could have changed it.
    if (before == FirstFlight::kPartial && now != FirstFlight::kPartial) {
      const std::optional<std::string> name = ServerNameIn(prefix);
      APILB_INVARIANT(name || now == FirstFlight::kOther);
      APILB_INVARIANT(!name || (name == ServerNameIn(bytes) && name->size() <= 255));
    }
    before = now;
  }
}

}  // namespace
}  // namespace apilb

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  apilb::CheckFirstFlight({reinterpret_cast<const char*>(data), size});
  return 0;
}
