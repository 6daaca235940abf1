#pragma once

#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "healthcheck/callbacks.h"
#include "healthcheck/check_options.h"
#include "healthcheck/credentials.h"

namespace apilb {

// Reads the kubeconfig and the files that `options` name, and checks that they parse, that the key
// fits the certificate, and that a token or `discover` comes with HTTPS and a CA. An error is one
// line with the cause and the remedy, and quotes no secret.
absl::StatusOr<Credentials> LoadCredentials(const CheckOptions& options, bool discover);

// Keeps credentials up to date as their files rotate. It reads them on a thread of its own, so a
// slow disk delays no probe. Files that do not load, as in mid-rotation, leave the last good
// credentials in force.
class CredentialWatch {
 public:
  // Fails as LoadCredentials does.
  static absl::StatusOr<std::unique_ptr<CredentialWatch>> Start(const CheckOptions& options,
                                                                bool discover, Warn warn);
  // Does not wait for a read that hangs.
  ~CredentialWatch();

  // For Prober and Discovery. It may outlive the watch.
  CurrentCredentials current() const;
  // Why the files as they are now do not load. Empty if they do.
  std::string failure() const;

 private:
  struct Shared;
  explicit CredentialWatch(std::shared_ptr<Shared> shared);

  std::shared_ptr<Shared> shared_;
  std::thread thread_;  // None if there is no file to watch.
};

}  // namespace apilb
