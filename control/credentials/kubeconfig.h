// Reads the server, the CA and the credentials of a kubeconfig's current context.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "healthcheck/probe/check_options.h"

namespace apilb {

struct Kubeconfig {
  std::string server_name;  // tls-server-name, or empty.
  CredentialSource ca;
  CredentialSource cert;
  CredentialSource key;
  CredentialSource token;
  std::string server;  // Unchecked, since probes do not use it.
};

// Relative paths in `text` start at the folder of `path`. Opens no file. An error quotes no secret.
absl::StatusOr<Kubeconfig> ParseKubeconfig(const std::string& text, const std::string& path);

}  // namespace apilb
