// Answers a relay's HTTPS probes, so that it can run as it does in production.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>

namespace apilb::load {

// The server's side of one TLS connection, on which every HTTP request gets a 200. Does no I/O.
class Readyz {
 public:
  Readyz();

  // Takes bytes from the prober, and returns those to send back.
  std::string Answer(std::string_view received);

 private:
  std::unique_ptr<SSL, void (*)(SSL*)> tls_;
  std::string request_;
};

}  // namespace apilb::load
