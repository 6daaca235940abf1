// Answers a relay's HTTPS probes, so that it can run as it does in production.
#pragma once

#include <openssl/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace apilb::load {

// What the TLS connections of all backends share.
class ReadyzServer {
 public:
  // Its certificate is self-signed.
  ReadyzServer();

  // New connections get this one instead. The files are PEM.
  void UseCertificate(const std::string& certificate_file, const std::string& key_file);
  // The GET requests that have been answered.
  uint64_t probes() const { return probes_; }

 private:
  friend class Readyz;

  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context_;
  uint64_t probes_ = 0;
};

// The server's side of one TLS connection, on which every HTTP request gets a 200. Does no I/O.
class Readyz {
 public:
  explicit Readyz(ReadyzServer& server);

  // Takes bytes from the prober, and returns those to send back.
  std::string Answer(std::string_view received);

 private:
  ReadyzServer& server_;
  std::unique_ptr<SSL, void (*)(SSL*)> tls_;
  std::string request_;
};

}  // namespace apilb::load
