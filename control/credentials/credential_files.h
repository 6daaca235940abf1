#pragma once

#include <map>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "healthcheck/check_options.h"
#include "healthcheck/credentials.h"

namespace apilb {

// Makes Credentials from the flags, the kubeconfig and the files that they name, and can tell
// cheaply when to do so again. Its calls block on the disk.
class CredentialFiles {
 public:
  static constexpr size_t kMaxFileBytes = 1024 * 1024;
  static constexpr size_t kMaxTokenBytes = 64 * 1024;

  CredentialFiles(CheckOptions options, bool discover)
      : options_(std::move(options)), discover_(discover) {}

  // See LoadCredentials.
  absl::StatusOr<Credentials> Load();
  // Whether any file that the last Load read, or failed to, now reads differently.
  bool Changed() const;
  // Whether the last Load needed no file.
  bool empty() const { return seen_.empty(); }

 private:
  struct Part;

  absl::StatusOr<std::string> Read(const std::string& path, const std::string& label);
  absl::Status Fetch(Part& part);

  const CheckOptions options_;
  const bool discover_;
  std::map<std::string, absl::StatusOr<std::string>> seen_;  // By path.
};

}  // namespace apilb
