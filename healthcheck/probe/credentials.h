#pragma once

#include <functional>
#include <memory>
#include <string>

namespace apilb {

// What a request needs to verify a backend and to authenticate to it. Any part may be empty.
struct Credentials {
  std::string server_name;  // The name that the backend's certificate must carry.
  std::string ca;           // PEM. Without it the backend is not verified.
  std::string cert;         // PEM.
  std::string key;          // PEM.
  std::string token;        // Never sent without a CA.
  // A kubeconfig's server, for a client that connects there and not to a backend.
  std::string server;

  bool anonymous() const { return cert.empty() && token.empty(); }
  friend bool operator==(const Credentials&, const Credentials&) = default;
};

// Returns the current credentials, or null if they have not been read yet. The pointer stays the
// same until the credentials change, so comparing pointers detects a rotation. Any thread may call
// this, and it does not block.
using CurrentCredentials = std::function<std::shared_ptr<const Credentials>()>;

}  // namespace apilb
