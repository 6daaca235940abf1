#pragma once

#include <map>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "healthcheck/probe/check_options.h"
#include "healthcheck/probe/credentials.h"

namespace apilb {

// Makes Credentials from the flags, the kubeconfig and the files that they name, and can tell
// cheaply when to do so again. Its calls block on the disk.
class CredentialFiles {
 public:
  static constexpr size_t kMaxFileBytes = 1024 * 1024;
  static constexpr size_t kMaxTokenBytes = 64 * 1024;

  CredentialFiles(CheckOptions options, std::string ca_flag)
      : options_(std::move(options)), ca_flag_(std::move(ca_flag)) {}

  // The CA, the client certificate with its key, and the token each load by themselves.
  struct Loaded {
    Credentials credentials;   // What did not load is as it was in the previous credentials.
    absl::Status problem;      // Why something did not load. See LoadCredentials.
    bool only_absent = false;  // Nothing is wrong but that some files do not exist.
  };

  Loaded Load(const Credentials& previous);
  // Whether any file that the last Load read, or failed to, now reads differently.
  bool Changed() const;
  // Whether --late-credentials allows waiting for the files that the last Load could not use.
  bool may_come_late() const { return options_.late_credentials && !empty(); }
  // Whether the last Load needed no file.
  bool empty() const { return seen_.empty(); }

 private:
  struct Part;
  struct Parts;

  absl::Status ApplyKubeconfig(Parts& parts, Credentials& credentials);
  absl::Status LoadCa(Part& ca, const Part& token);
  absl::Status LoadKeyPair(Part& cert, Part& key);
  absl::Status LoadToken(Part& token);
  // The error is kNotFound if the file does not exist.
  absl::StatusOr<std::string> Read(const std::string& path, const std::string& label);
  absl::Status Fetch(Part& part);

  const CheckOptions options_;
  const std::string ca_flag_;
  std::map<std::string, absl::StatusOr<std::string>> seen_;  // By path.
};

}  // namespace apilb
