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

  // Rewords a message about the files in `check`, so that it names the flags of --services.
  std::string Explain(const std::string& failure) const;
  absl::Status Explain(const absl::Status& status) const;
};

// Returns the access that --services-kubeconfig gives, or else that of the pod's service account.
// It opens no file.
absl::StatusOr<ServicesAccess> AccessToServices(const Options& options);
// Returns the namespace of the pod in which apilb runs, or an empty string. The file that it reads
// is on a tmpfs, so this does not block.
std::string OwnNamespace();
// Fails if the credentials for --services do not load. Succeeds without --services.
absl::Status CheckAccessToServices(const Options& options,
                                   LateFiles late_files = LateFiles::kMayBeFaulty);

}  // namespace apilb
