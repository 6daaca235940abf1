#include "bench/generator/readyz.h"

#include <openssl/ssl.h>

#include <array>

#include "bench/generator/loop.h"

namespace apilb::load {
namespace {

constexpr std::string_view kOk = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

SSL_CTX* SelfSignedContext() {
  SSL_CTX* context = SSL_CTX_new(TLS_server_method());
  EVP_PKEY* key = EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256");
  X509* certificate = X509_new();
  X509_NAME* name = X509_get_subject_name(certificate);
  X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>("kubernetes"), -1, -1, 0);
  X509_set_issuer_name(certificate, name);
  X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
  X509_gmtime_adj(X509_getm_notAfter(certificate), 24 * 3600);
  X509_set_pubkey(certificate, key);
  Require(X509_sign(certificate, key, EVP_sha256()) > 0 &&
              SSL_CTX_use_cert_and_key(context, certificate, key, nullptr, 1) == 1,
          "making a certificate");
  X509_free(certificate);
  EVP_PKEY_free(key);
  return context;
}

SSL* NewTlsServer(SSL_CTX* context) {
  SSL* tls = SSL_new(context);
  SSL_set_bio(tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_set_accept_state(tls);
  return tls;
}

}  // namespace

ReadyzServer::ReadyzServer() : context_(SelfSignedContext(), SSL_CTX_free) {}

void ReadyzServer::UseCertificate(const std::string& certificate_file,
                                  const std::string& key_file) {
  Require(SSL_CTX_use_certificate_chain_file(context_.get(), certificate_file.c_str()) == 1 &&
              SSL_CTX_use_PrivateKey_file(context_.get(), key_file.c_str(), SSL_FILETYPE_PEM) == 1,
          "loading a certificate");
}

Readyz::Readyz(ReadyzServer& server)
    : server_(server), tls_(NewTlsServer(server.context_.get()), SSL_free) {}

std::string Readyz::Answer(std::string_view received) {
  BIO_write(SSL_get_rbio(tls_.get()), received.data(), received.size());
  std::array<char, 4096> plain;
  for (size_t size = 0; SSL_read_ex(tls_.get(), plain.data(), plain.size(), &size) == 1;) {
    request_.append(plain.data(), size);
  }
  if (request_.ends_with("\r\n\r\n")) {
    if (request_.starts_with("GET ")) ++server_.probes_;
    request_.clear();
    SSL_write(tls_.get(), kOk.data(), kOk.size());
  }
  BIO* out = SSL_get_wbio(tls_.get());
  std::string answer(BIO_ctrl_pending(out), 0);
  BIO_read(out, answer.data(), answer.size());
  return answer;
}

}  // namespace apilb::load
