#pragma once

#include <cstdint>

namespace apilb {

// What a handshake has shown of a backend's certificate. Both members are 0 if there was none.
struct SeenCertificate {
  int64_t expiry = 0;  // In Unix seconds.
  // The first bytes of the certificate's SHA-256 digest, used only to tell certificates apart.
  uint64_t fingerprint = 0;

  friend bool operator==(const SeenCertificate&, const SeenCertificate&) = default;
};

}  // namespace apilb
