#include "control/credentials/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <ctime>
#include <memory>

namespace apilb {
namespace {

// Reads one object after another from PEM text, and leaves no error behind in OpenSSL's queue.
class PemReader {
 public:
  explicit PemReader(const std::string& pem)
      : bio_(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free) {}
  ~PemReader() { ERR_clear_error(); }

  auto NextCertificate() {
    return std::unique_ptr<X509, decltype(&X509_free)>(
        PEM_read_bio_X509(bio_.get(), nullptr, NoPassphrase, nullptr), X509_free);
  }
  auto NextKey() {
    return std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>(
        PEM_read_bio_PrivateKey(bio_.get(), nullptr, NoPassphrase, nullptr), EVP_PKEY_free);
  }
  // After a read that gave nothing: whether that is because nothing was left.
  static bool AtEnd() { return ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE; }

 private:
  // Without this callback, OpenSSL would ask for a key's passphrase at the terminal.
  static int NoPassphrase(char* /*out*/, int /*size*/, int /*writing*/, void* /*data*/) {
    return -1;
  }

  std::unique_ptr<BIO, decltype(&BIO_free)> bio_;
};

}  // namespace

absl::Status CheckCertificates(const std::string& pem) {
  PemReader reader(pem);
  int count = 0;
  while (reader.NextCertificate()) ++count;
  if (!PemReader::AtEnd()) return absl::InvalidArgumentError("holds a damaged certificate");
  if (count == 0) {
    return absl::InvalidArgumentError(
        "holds no certificate in PEM form; the file must be ASCII or UTF-8");
  }
  return absl::OkStatus();
}

absl::Status CheckKey(const std::string& pem, const std::string& certificates) {
  PemReader keys(pem);
  const auto key = keys.NextKey();
  if (!key) {
    return absl::InvalidArgumentError(
        "holds no private key in PEM form without a passphrase; the file must be ASCII or UTF-8");
  }
  const auto certificate = PemReader(certificates).NextCertificate();
  if (!certificate || X509_check_private_key(certificate.get(), key.get()) != 1) {
    return absl::InvalidArgumentError("is not the key of the client certificate");
  }
  return absl::OkStatus();
}

std::vector<Validity> ValiditiesOf(const std::string& pem) {
  std::vector<Validity> validities;
  PemReader reader(pem);
  while (const auto certificate = reader.NextCertificate()) {
    std::tm from{}, until{};
    if (ASN1_TIME_to_tm(X509_get0_notBefore(certificate.get()), &from) == 1 &&
        ASN1_TIME_to_tm(X509_get0_notAfter(certificate.get()), &until) == 1) {
      validities.push_back(
          {absl::FromTM(from, absl::UTCTimeZone()), absl::FromTM(until, absl::UTCTimeZone())});
    }
  }
  return validities;
}

}  // namespace apilb
