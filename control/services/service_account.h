// How --services reaches the cluster that has the Services.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "control/credentials/credential_watch.h"
#include "control/options.h"

namespace apilb {

struct ServicesAccess {
  CheckOptions check;
  std::string server;  // HOST:PORT. Empty if the kubeconfig names it.

  // Puts a message about the files of `check` in the terms of --services.
  std::string Explain(const std::string& failure) const;
  absl::Status Explain(const absl::Status& status) const;
};

// By --services-kubeconfig, or else by the pod's service account. It opens no file.
absl::StatusOr<ServicesAccess> AccessToServices(const Options& options);
// That of the pod in which apilb runs, or empty. It reads a file that is in memory.
std::string OwnNamespace();
// Whether its files load. OK without --services.
absl::Status CheckAccessToServices(const Options& options,
                                   LateFiles late_files = LateFiles::kMayBeFaulty);

}  // namespace apilb
