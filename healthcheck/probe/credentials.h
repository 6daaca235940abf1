#pragma once

#include <functional>
#include <memory>
#include <string>

namespace apilb {

// What a request needs to trust a backend and to be let in. Any part may be empty.
struct Credentials {
  std::string server_name;  // That the backend's certificate must carry.
  std::string ca;           // PEM. Without it the backend is not verified.
  std::string cert;         // PEM.
  std::string key;          // PEM.
  std::string token;        // Never sent without a CA.
  std::string server;       // A kubeconfig's URL, for a client that dials that and no backend.

  bool anonymous() const { return cert.empty() && token.empty(); }
  friend bool operator==(const Credentials&, const Credentials&) = default;
};

// Gives the credentials in force: null only before they are first read, and then the same object
// until they rotate. Any thread may call it, and it does not block.
using CurrentCredentials = std::function<std::shared_ptr<const Credentials>()>;

}  // namespace apilb
