#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace apilb {

// What a handshake has shown of a backend's certificate, whether or not it is trusted.
struct SeenCertificate {
  bool seen() const { return fingerprint != 0; }
  bool IsValidAt(int64_t date) const { return date >= valid_from && date < expiry; }

  // The first bytes of the certificate's SHA-256 digest, used only to tell certificates apart.
  uint64_t fingerprint = 0;
  int64_t valid_from = 0;  // In Unix seconds, as is `expiry`.
  int64_t expiry = 0;
  // The host names, in lower case, and the IP addresses for which the certificate is valid.
  std::vector<std::string> names;
  // The authority above the last certificate that the backend sent: its name, and the identifier of
  // its key. Every CA that kubeadm makes has the same name. The identifier is empty if the
  // certificate does not give it.
  std::string issuer;
  std::string issuer_key;
  std::string
      signer_key;  // As `issuer_key`, but of the authority that signed this certificate itself.
  bool checked = false;  // Probes had a CA to verify the backend with when they saw this.

  friend bool operator==(const SeenCertificate&, const SeenCertificate&) = default;
};

// Whether nothing shows that the two come from different authorities.
inline bool MayShareIssuer(const SeenCertificate& one, const SeenCertificate& other) {
  if (!one.signer_key.empty() && one.signer_key == other.signer_key) return true;
  return one.issuer == other.issuer &&
         (one.issuer_key.empty() || other.issuer_key.empty() || one.issuer_key == other.issuer_key);
}

// Whether `name` is written like a host name in lower case or an IP address, so that it is safe to
// put in a URL or a message.
inline bool IsPlainName(std::string_view name) {
  return !name.empty() &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.:") == std::string::npos;
}

}  // namespace apilb
