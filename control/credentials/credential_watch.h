#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/base/slow_calls.h"
#include "control/credentials/expiry.h"
#include "healthcheck/probe/callbacks.h"
#include "healthcheck/probe/check_options.h"
#include "healthcheck/probe/credentials.h"

namespace apilb {

// Returns the flag in use that needs verified backends, --discover or --fleet, or "" if neither is.
inline std::string CaFlag(bool discover, const std::string& fleet = "") {
  return discover ? "--discover" : fleet.empty() ? "" : "--fleet";
}

// What `late_credentials` excuses. A check accepts only files that do not exist yet. A start also
// accepts faulty ones, so that a half-written kubeconfig cannot leave a node without its balancer.
enum class LateFiles : bool { kMayBeAbsent, kMayBeFaulty };

// Reads the kubeconfig and the files that `options` name, and checks that they parse, that the key
// fits the certificate, and that a token or a `ca_flag` comes with HTTPS and a CA. An error is one
// line with the cause and the remedy, and quotes no secret. With `late_credentials`, a credential
// that does not load is left empty. With no `server_name` they are for the kubeconfig's own server.
absl::StatusOr<Credentials> LoadCredentials(const CheckOptions& options, std::string ca_flag,
                                            LateFiles late_files = LateFiles::kMayBeFaulty);

// Keeps credentials up to date as their files rotate. It reads them on other threads, so a
// slow disk delays no probe. A credential whose files do not load, as in mid-rotation, keeps its
// last good value.
class CredentialWatch {
 public:
  // Whether Start itself reads the files. With kLater the credentials are null until another thread
  // has tried, and then empty for as long as the files do not load.
  enum class FirstRead : bool { kNow, kLater };

  // Fails as LoadCredentials does. Watches that are given the same `common` share their threads.
  static absl::StatusOr<std::unique_ptr<CredentialWatch>> Start(
      const CheckOptions& options, const std::string& ca_flag, Warn warn,
      FirstRead first_read = FirstRead::kNow, std::weak_ptr<SlowCalls>* common = nullptr);
  // Does not wait for a read that hangs.
  ~CredentialWatch();

  // Returns a function that gives the credentials in force, for a Prober or a KubeClient. The
  // function may outlive the watch.
  CurrentCredentials current() const;
  // Like current(), but the function gives null while a client certificate or token is still
  // awaited. This is for requests that an apiserver would refuse without one.
  CurrentCredentials once_identified() const;
  // Why the files as they are now do not load. Empty if they do.
  std::string failure() const;
  // That failure as the status that LoadCredentials would return.
  absl::Status status() const;
  // Returns when the certificates in force expire.
  std::vector<CredentialExpiry> expiries() const;

 private:
  struct Shared;
  explicit CredentialWatch(std::shared_ptr<Shared> shared);

  std::shared_ptr<Shared> shared_;
  std::shared_ptr<SlowCalls> calls_;  // Null if there is no file to watch.
};

}  // namespace apilb
