#pragma once

#include <openssl/types.h>

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>

namespace apilb {

// The key exchange groups that apilb's own handshakes offer, as a list for OpenSSL. The cheap ones
// come first, since a client computes a key for the first: one of P-384, which some systems prefer,
// makes a handshake four times as dear. The list has only groups that OpenSSL provides here, and
// with `fips` only approved ones.
std::string GroupsToOffer(bool fips);

// A CA and a client certificate in parsed form. libcurl makes a TLS context for each connection,
// and parsing the PEM text for each would cost more than the handshake. Only one thread may use
// these objects and their Cache.
class TlsSettings {
 public:
  // Lets all channels that have the same PEM text share one TlsSettings. It must outlive them.
  class Cache {
   public:
    // Any of the three may be empty.
    std::shared_ptr<TlsSettings> Get(const std::string& ca, const std::string& cert,
                                     const std::string& key);

   private:
    friend class TlsSettings;
    using Text = std::tuple<std::string_view, std::string_view, std::string_view>;

    std::map<Text, std::weak_ptr<TlsSettings>> entries_;
  };

  TlsSettings(Cache& cache, std::string ca, std::string cert, std::string key);
  ~TlsSettings();

  // Gives the context of a new connection the groups, the CA and the client certificate. Returns
  // why it could not, or an empty string.
  std::string ApplyTo(SSL_CTX* context);

 private:
  struct Parsed;

  Cache& cache_;
  const std::string ca_;
  const std::string cert_;
  const std::string key_;
  std::unique_ptr<Parsed> parsed_;  // Null until a connection needs it.
};

}  // namespace apilb
