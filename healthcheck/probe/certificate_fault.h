#pragma once

#include <openssl/types.h>

namespace apilb {

// Takes a verification of a backend's certificate that has failed, and looks for a fault that would
// remain whichever CA apilb trusted, such as the certificate's own dates. Clients meet such a fault
// too. Returns its X509_V_ERR code, or X509_V_OK if an outdated --check-ca explains every error.
int FaultUnderAnyCa(X509_STORE_CTX* failed);

}  // namespace apilb
