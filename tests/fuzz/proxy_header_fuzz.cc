// The verdict on a PROXY header does not depend on how it was cut into packets, comes within the
// limit, and survives being passed on.
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "dataplane/base/invariant.h"
#include "dataplane/wire/proxy_header.h"

namespace apilb {
namespace {

void CheckProxyHeader(std::string_view bytes) {
  using Kind = ProxyReading::Kind;
  const ProxyReading last = ReadProxyHeader(bytes);
  for (size_t size = 0; size <= bytes.size(); ++size) {
    const ProxyReading now = ReadProxyHeader(std::string(bytes.substr(0, size)));
    if (now.kind == Kind::kPartial) {
      APILB_INVARIANT(size < kMaxProxyHeader);
      continue;
    }
    APILB_INVARIANT(now == last && (now.kind != Kind::kWhole || now.size == size));
    break;
  }
  if (last.kind != Kind::kWhole || last.header.source == Address()) return;
  const std::string written = WriteProxyHeader(last.header);
  APILB_INVARIANT(
      (ReadProxyHeader(written) == ProxyReading{Kind::kWhole, written.size(), last.header}));
}

}  // namespace
}  // namespace apilb

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  apilb::CheckProxyHeader({reinterpret_cast<const char*>(data), size});
  return 0;
}
