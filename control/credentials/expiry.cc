#include "control/credentials/expiry.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "control/credentials/pem.h"

namespace apilb {
namespace {

// The warning begins 14 days before expiry, or in the last tenth of the certificate's life if that
// is shorter. A kubelet renews its certificate before that last tenth, so a certificate that is
// renewed on time raises no warning.
CredentialExpiry ExpiryOfCertificate(std::string_view credential, const Validity& validity) {
  const absl::Duration life = validity.not_after - validity.not_before;
  const absl::Duration notice = std::clamp(life / 10, absl::ZeroDuration(), absl::Hours(14 * 24));
  return {credential, validity.not_after, validity.not_after - notice};
}

}  // namespace

std::string CredentialExpiry::WarningOn(absl::Time date, const std::string& use) const {
  if (date < warn_at) return "";
  return absl::StrCat(credential == "ca" ? "the CA" : "apilb's client certificate", " for ", use,
                      expires_at <= date ? " expired at " : " expires at ",
                      absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", expires_at, absl::UTCTimeZone()),
                      "; renew it");
}

std::vector<CredentialExpiry> ExpiriesOf(const Credentials& credentials) {
  std::vector<CredentialExpiry> expiries;
  if (const std::vector<Validity> bundle = ValiditiesOf(credentials.ca); !bundle.empty()) {
    expiries.push_back(
        ExpiryOfCertificate("ca", std::ranges::max(bundle, {}, &Validity::not_after)));
  }
  if (const std::vector<Validity> chain = ValiditiesOf(credentials.cert); !chain.empty()) {
    expiries.push_back(ExpiryOfCertificate("client_certificate",
                                           std::ranges::min(chain, {}, &Validity::not_after)));
  }
  return expiries;
}

}  // namespace apilb
