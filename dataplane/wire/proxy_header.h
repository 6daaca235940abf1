// The header of the PROXY protocol, by which a balancer tells the next who its client is.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "dataplane/base/address.h"

namespace apilb {

// The longest version 2 header that is accepted. A cloud's balancer sends about 100 bytes. Version
// 1 has its own limit of 107.
inline constexpr size_t kMaxProxyHeader = 4096;

struct ProxyHeader {
  // The two ends of the client's own connection. Both are [::]:0 if the sender does not tell.
  Address source;
  Address destination;
  bool local = false;  // The sender connects for itself, as for a health check.

  friend bool operator==(const ProxyHeader&, const ProxyHeader&) = default;
};

// The result of ReadProxyHeader.
struct ProxyReading {
  enum class Kind : uint8_t { kPartial, kWhole, kInvalid, kTooLong };

  Kind kind = Kind::kPartial;
  size_t size = 0;  // The header's length in bytes. This and `header` are set only with kWhole.
  ProxyHeader header;

  friend bool operator==(const ProxyReading&, const ProxyReading&) = default;
};

// Reads a header of version 1 or 2 from the start of `bytes`. After kPartial, call it again with
// more bytes; every other result is final. The extensions of version 2 are skipped.
ProxyReading ReadProxyHeader(std::string_view bytes);

// Returns the header in the binary form of version 2.
std::string WriteProxyHeader(const ProxyHeader& header);

}  // namespace apilb
