#include "control/credentials/kubeconfig.h"

#include <yaml-cpp/yaml.h>

#include <filesystem>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "control/base/text.h"
#include "control/specs.h"

namespace apilb {
namespace {

// yaml-cpp reports by exception, and so do the functions here, up to ParseKubeconfig.
struct KubeconfigError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Null if `map` is no mapping or lacks `key`.
YAML::Node KubeconfigField(const YAML::Node& map, const std::string& key) {
  return map.IsMap() && map[key].IsDefined() ? map[key] : YAML::Node();
}

std::string KubeconfigText(const YAML::Node& map, const std::string& key) {
  const YAML::Node value = KubeconfigField(map, key);
  if (value.IsNull()) return "";
  if (!value.IsScalar()) throw KubeconfigError(key + " must be a string");
  return value.Scalar();
}

// For `kind` "user", the `user` of the entry of `users` that has `name`.
YAML::Node KubeconfigEntry(const YAML::Node& root, const std::string& kind,
                           const std::string& name) {
  const YAML::Node entries = KubeconfigField(root, kind + "s");
  if (entries.IsSequence()) {
    for (const YAML::Node& entry : entries) {
      if (KubeconfigText(entry, "name") == name) return KubeconfigField(entry, kind);
    }
  }
  throw KubeconfigError("there is no " + kind + " named " + Quoted(name) + " under " + kind + "s");
}

CredentialSource FileBeside(const std::string& kubeconfig, const std::string& file) {
  if (file.empty()) return {};
  return {.file = std::filesystem::path(kubeconfig).parent_path() / file};
}

// As with kubectl, inline data wins over a file.
CredentialSource PemSource(const YAML::Node& map, const std::string& key, const std::string& path) {
  const std::string encoded = KubeconfigText(map, key + "-data");
  if (encoded.empty()) return FileBeside(path, KubeconfigText(map, key));
  CredentialSource source;
  if (!absl::Base64Unescape(encoded, &source.data) || source.empty()) {
    throw KubeconfigError(key + "-data is not base64");
  }
  return source;
}

std::string TlsServerName(const YAML::Node& cluster) {
  std::string name = absl::AsciiStrToLower(KubeconfigText(cluster, "tls-server-name"));
  const auto spec = ParseBackendSpec(name, 1);
  if (name.empty() || (spec.ok() && spec->host == name)) return name;
  throw KubeconfigError("tls-server-name " + Quoted(name) + " is not a host name");
}

void ReadKubeconfigUser(const YAML::Node& user, const std::string& path, Kubeconfig& config) {
  for (const std::string key : {"exec", "auth-provider", "password"}) {
    const YAML::Node value = KubeconfigField(user, key);
    if (value.IsNull() || (value.IsScalar() && value.Scalar().empty())) continue;
    throw KubeconfigError("its user logs in with '" + key +
                          "', which apilb does not do: use a client certificate or a token");
  }
  config.cert = PemSource(user, "client-certificate", path);
  config.key = PemSource(user, "client-key", path);
  // Here the file wins, since it is the one that rotates.
  config.token = FileBeside(path, KubeconfigText(user, "tokenFile"));
  if (config.token.empty()) config.token.data = KubeconfigText(user, "token");
}

Kubeconfig ReadCurrentContext(const YAML::Node& root, const std::string& path) {
  const std::string current = KubeconfigText(root, "current-context");
  if (current.empty()) {
    throw KubeconfigError("it has no current-context: set one with kubectl config use-context");
  }
  const YAML::Node context = KubeconfigEntry(root, "context", current);
  const YAML::Node cluster = KubeconfigEntry(root, "cluster", KubeconfigText(context, "cluster"));
  Kubeconfig config{.server_name = TlsServerName(cluster),
                    .ca = PemSource(cluster, "certificate-authority", path)};
  const std::string user = KubeconfigText(context, "user");
  if (!user.empty()) ReadKubeconfigUser(KubeconfigEntry(root, "user", user), path, config);
  return config;
}

}  // namespace

absl::StatusOr<Kubeconfig> ParseKubeconfig(const std::string& text, const std::string& path) {
  const std::string where = "--kubeconfig " + Printable(path);
  try {
    return ReadCurrentContext(YAML::Load(text), path);
  } catch (const YAML::Exception& error) {
    // Its own message may quote the file.
    return absl::InvalidArgumentError(where + ":" + std::to_string(error.mark.line + 1) +
                                      ": not valid YAML");
  } catch (const KubeconfigError& error) {
    return absl::InvalidArgumentError(where + ": " + error.what());
  }
}

}  // namespace apilb
