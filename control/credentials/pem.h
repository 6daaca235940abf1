// Checks PEM text before libcurl gets it. Each error is the end of a sentence about that text.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace apilb {

// One or more certificates, none of them damaged.
absl::Status CheckCertificates(const std::string& pem);

// A private key without a passphrase, that belongs to the first certificate in `certificates`.
absl::Status CheckKey(const std::string& pem, const std::string& certificates);

struct Validity {
  absl::Time not_before;
  absl::Time not_after;
};

// Of each certificate in `pem` whose dates can be read.
std::vector<Validity> ValiditiesOf(const std::string& pem);

}  // namespace apilb
