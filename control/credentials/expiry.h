// When apilb's own certificates expire, and when to warn of that.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "healthcheck/probe/credentials.h"

namespace apilb {

struct CredentialExpiry {
  std::string_view credential;  // "ca" or "client_certificate", as in the metric's label.
  absl::Time expires_at;
  absl::Time warn_at;

  // The warning that is due on `date`, or empty. `use` says what the credential is for.
  std::string WarningOn(absl::Time date, const std::string& use) const;
};

// A client's chain expires with the first of its certificates. A bundle of CAs expires with the
// last, since it keeps the old CA beside the new one during a rotation.
std::vector<CredentialExpiry> ExpiriesOf(const Credentials& credentials);

}  // namespace apilb
