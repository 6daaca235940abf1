#include "healthcheck/probe/certificate_fault.h"

#include <openssl/x509.h>
#include <openssl/x509_vfy.h>

#include <memory>

namespace apilb {
namespace {

// A verification callback that goes on past each error that another --check-ca could cure.
int SkipErrorsOfOurCa(int passed, X509_STORE_CTX* store) {
  if (passed != 0) return 1;
  switch (X509_STORE_CTX_get_error(store)) {
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:  // A rotated CA may keep the name of the old one.
      return 1;
    default:
      // Any other error is excused only in a certificate of which clients have their own copy: an
      // issuer that came from --check-ca, or a root that the backend sent along.
      const int depth = X509_STORE_CTX_get_error_depth(store);
      return depth > 0 && (depth >= X509_STORE_CTX_get_num_untrusted(store) ||
                           X509_self_signed(X509_STORE_CTX_get_current_cert(store), 0) == 1);
  }
}

}  // namespace

// OpenSSL stops at the first error, so an unknown issuer would hide an expiry. This verifies again
// in a separate context, where the lenient callback cannot make the handshake succeed.
int FaultUnderAnyCa(X509_STORE_CTX* failed) {
  const std::unique_ptr<X509_STORE_CTX, decltype(&X509_STORE_CTX_free)> again(X509_STORE_CTX_new(),
                                                                              X509_STORE_CTX_free);
  if (again == nullptr ||
      X509_STORE_CTX_init(again.get(), X509_STORE_CTX_get0_store(failed),
                          X509_STORE_CTX_get0_cert(failed),
                          X509_STORE_CTX_get0_untrusted(failed)) != 1 ||
      X509_VERIFY_PARAM_set1(X509_STORE_CTX_get0_param(again.get()),
                             X509_STORE_CTX_get0_param(failed)) != 1) {
    return X509_V_ERR_OUT_OF_MEM;
  }
  X509_STORE_CTX_set_verify_cb(again.get(), SkipErrorsOfOurCa);
  return X509_verify_cert(again.get()) > 0 ? X509_V_OK : X509_STORE_CTX_get_error(again.get());
}

}  // namespace apilb
