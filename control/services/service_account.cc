#include "control/services/service_account.h"

#include <cstdlib>
#include <fstream>
#include <iomanip>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "control/base/result.h"
#include "control/config/bad_flag.h"
#include "control/credentials/credential_watch.h"

namespace apilb {
namespace {

constexpr const char* kAccountFolder = "/var/run/secrets/kubernetes.io/serviceaccount/";

}  // namespace

std::string ServicesAccess::Explain(const std::string& failure) const {
  if (server.empty())
    return absl::StrReplaceAll(failure, {{"--kubeconfig", "--services-kubeconfig"}});
  return absl::StrReplaceAll(failure,
                             {{"--check-ca", "--services: the service account's CA"},
                              {"--check-token-file", "--services: the service account's token"}});
}

absl::Status ServicesAccess::Explain(const absl::Status& status) const {
  return AboutFlag(server.empty() ? "services-kubeconfig" : "services",
                   {status.code(), Explain(std::string(status.message()))});
}

absl::StatusOr<ServicesAccess> AccessToServices(const Options& options) {
  ServicesAccess access{{.server_name = "",
                         .kubeconfig = options.services_kubeconfig,
                         .late_credentials = options.check.late_credentials}};
  if (!access.check.kubeconfig.empty()) return access;
  // secure_getenv would find nothing in a program that has file capabilities, as the image's copies
  // do. Those capabilities open no file, so the variables give their setter nothing new.
  const char* host = std::getenv("KUBERNETES_SERVICE_HOST");
  const char* port = std::getenv("KUBERNETES_SERVICE_PORT");
  if (host == nullptr || port == nullptr) {
    return BadFlag("services",
                   "this is no pod, since KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are "
                   "not set; give --services-kubeconfig");
  }
  access.check.server_name = host;
  const bool is_ipv6 = access.check.server_name.find(':') != std::string::npos;
  access.server = absl::StrCat(is_ipv6 ? "[" : "", host, is_ipv6 ? "]:" : ":", port);
  if (const auto server = ParseBackendSpec(access.server, 443); !server.ok()) {
    return BadFlag("services", "KUBERNETES_SERVICE_HOST and _PORT: ", server.status().message());
  }
  access.check.ca.file = absl::StrCat(kAccountFolder, "ca.crt");
  access.check.token.file = absl::StrCat(kAccountFolder, "token");
  return access;
}

std::string OwnNamespace() {
  std::string name;
  std::ifstream(absl::StrCat(kAccountFolder, "namespace")) >> std::setw(64) >> name;
  return name;
}

absl::Status CheckAccessToServices(const Options& options, LateFiles late_files) {
  if (options.services.empty()) return absl::OkStatus();
  APILB_ASSIGN_OR_RETURN(const ServicesAccess access, AccessToServices(options));
  return access.Explain(LoadCredentials(access.check, "--services", late_files).status());
}

}  // namespace apilb
