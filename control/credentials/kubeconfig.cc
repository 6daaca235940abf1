#include "control/credentials/kubeconfig.h"

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <set>
#include <stdexcept>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "control/base/text.h"
#include "control/base/yaml_tree.h"
#include "control/specs.h"

namespace apilb {
namespace {

// The keys that an error may quote. Any other key could be a secret that has lost its own key.
// clang-format off
constexpr std::string_view kKubeconfigKeys[] = {
    "apiVersion", "kind", "current-context", "contexts", "context", "clusters", "cluster", "users",
    "user", "name", "server", "tls-server-name", "certificate-authority",
    "certificate-authority-data", "client-certificate", "client-certificate-data", "client-key",
    "client-key-data", "token", "tokenFile"};
// clang-format on

// A field of kubectl's that changes who is acting or where requests go, and that apilb lacks.
struct UnsupportedField {
  std::string_view key;
  std::string_view remedy;
};

constexpr std::string_view kLoginRemedy = "log in with a client certificate or a token";
constexpr std::string_view kImpersonationRemedy =
    "give it the client certificate or token of the user that it is to act as";
constexpr UnsupportedField kUnsupportedFields[] = {
    {"exec", kLoginRemedy},
    {"auth-provider", kLoginRemedy},
    {"username", kLoginRemedy},
    {"password", kLoginRemedy},
    {"as", kImpersonationRemedy},
    {"as-uid", kImpersonationRemedy},
    {"as-groups", kImpersonationRemedy},
    {"as-user-extra", kImpersonationRemedy},
    {"proxy-url", "it connects directly, so remove the key if the apiservers can be reached so"}};

// A fault that has no line. The functions here throw it or a YamlError, up to ParseKubeconfig.
struct KubeconfigError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::string KubeconfigText(const YamlNode& map, const std::string& key) {
  const YamlNode& value = map[key];
  if (value.kind == YamlNode::Kind::kNull || value.kind == YamlNode::Kind::kScalar) {
    return value.text;
  }
  throw YamlError(value.line, key + " must be a string");
}

// Throws if `map` gives a value to a key that is not `known`. Ignoring such a key could make apilb
// act as another user, or reach another server, than kubectl does with the same file.
void RefuseOtherKubeconfigKeys(const YamlNode& map, const std::string& what,
                               std::initializer_list<std::string_view> known) {
  for (const auto& [key, field] : map.fields) {
    if (std::ranges::find(known, key) != known.end()) continue;
    const auto* unsupported = std::ranges::find(kUnsupportedFields, key, &UnsupportedField::key);
    if (unsupported == std::end(kUnsupportedFields)) {
      throw YamlError(field.key->line,
                      absl::StrCat("unknown key in the ", what,
                                   "; check its spelling and indentation, or remove it"));
    }
    const YamlNode& value = *field.value;
    if (value.text.empty() && value.items.empty() && value.fields.empty()) continue;
    throw YamlError(field.key->line, absl::StrCat("apilb does not support '", std::string(key),
                                                  "': ", std::string(unsupported->remedy)));
  }
}

// For `kind` "user", returns the `user` mapping of the item of `users` that has `name`. That
// mapping may be null, and may have only the `known` keys.
const YamlNode& KubeconfigEntry(const YamlNode& root, const std::string& kind,
                                const std::string& name,
                                std::initializer_list<std::string_view> known) {
  const std::string what = kind + " named " + Quoted(name);
  const YamlNode* found = nullptr;
  for (const YamlNode::Pointer& entry : root[kind + "s"].items) {
    if (KubeconfigText(*entry, "name") != name) continue;
    if (found != nullptr) {
      throw YamlError(entry->line, absl::StrCat("there is already a ", what, " on line ",
                                                found->line, "; keep one of them"));
    }
    found = entry.get();
  }
  if (found == nullptr) throw KubeconfigError("there is no " + what + " under " + kind + "s");

  // An entry may be empty, but then it has no other keys: they were meant to be inside.
  const YamlNode::Kind body = (*found)[kind].kind;
  const bool is_empty =
      body == YamlNode::Kind::kNull &&
      found->fields.size() == found->fields.count("name") + found->fields.count(kind);
  if (body != YamlNode::Kind::kMapping && !is_empty) {
    throw YamlError(found->line,
                    absl::StrCat("the ", what, " needs a mapping under '", kind,
                                 ":'; indent its keys below that, as 'key: value' with no dash"));
  }
  RefuseOtherKubeconfigKeys(*found, what, {"name", kind});
  RefuseOtherKubeconfigKeys((*found)[kind], what, known);
  return (*found)[kind];
}

CredentialSource FileBeside(const std::string& kubeconfig, const std::string& file) {
  if (file.empty()) return {};
  return {.file = std::filesystem::path(kubeconfig).parent_path() / file};
}

// As with kubectl, inline data wins over a file.
CredentialSource PemSource(const YamlNode& map, const std::string& key, const std::string& path) {
  const std::string encoded = KubeconfigText(map, key + "-data");
  if (encoded.empty()) return FileBeside(path, KubeconfigText(map, key));
  CredentialSource source;
  if (!absl::Base64Unescape(encoded, &source.data) || source.empty()) {
    throw KubeconfigError(key + "-data is not base64");
  }
  return source;
}

std::string TlsServerName(const YamlNode& cluster) {
  std::string name = absl::AsciiStrToLower(KubeconfigText(cluster, "tls-server-name"));
  const auto spec = ParseLiteralBackendSpec(name, 1);
  if (name.empty() || (spec.ok() && spec->host == name)) return name;
  throw KubeconfigError("tls-server-name " + Quoted(name) + " is not a host name");
}

void ReadKubeconfigUser(const YamlNode& user, const std::string& path, Kubeconfig& config) {
  config.cert = PemSource(user, "client-certificate", path);
  config.key = PemSource(user, "client-key", path);
  // A token file wins over an inline token, since the file is what gets rotated.
  config.token = FileBeside(path, KubeconfigText(user, "tokenFile"));
  if (config.token.empty()) config.token.data = KubeconfigText(user, "token");
}

// Throws if a key or value at or below `node` mentions a CA, other than the `allowed` keys.
void RefuseMentionsOfCa(const YamlNode& node, const std::set<const YamlNode*>& allowed) {
  if (absl::StrContains(node.text, "certificate-authority") && !allowed.contains(&node)) {
    throw YamlError(node.line,
                    "a certificate-authority has no effect here; put it directly under 'cluster:', "
                    "indented as 'server' is");
  }
  for (const YamlNode::Pointer& item : node.items) RefuseMentionsOfCa(*item, allowed);
  for (const auto& [key, field] : node.fields) {
    RefuseMentionsOfCa(*field.key, allowed);
    RefuseMentionsOfCa(*field.value, allowed);
  }
}

// Without a CA every certificate passes, so a CA that is lost to wrong indentation would never
// show. A file whose current cluster has none may therefore mention one only as a cluster's key.
void RefuseMisplacedCa(const YamlNode& root) {
  std::set<const YamlNode*> allowed;
  for (const YamlNode::Pointer& entry : root["clusters"].items) {
    if ((*entry)["name"].text.empty()) continue;
    for (const auto& [key, field] : (*entry)["cluster"].fields) allowed.insert(field.key.get());
  }
  for (const auto& [key, field] : root.fields) {
    RefuseMentionsOfCa(*field.key, allowed);
    // Any other top-level key may hold an anchor, for the clusters that want it.
    if (std::ranges::count(kKubeconfigKeys, key) != 0) {
      RefuseMentionsOfCa(*field.value, allowed);
    } else if (field.value->kind == YamlNode::Kind::kNull && key != "preferences" &&
               key != "extensions") {
      // yaml-cpp reads a value that was wrapped onto the last line as such a key.
      throw YamlError(field.key->line,
                      "unknown key with no value; join it to the line above, or remove it");
    }
  }
}

Kubeconfig ReadCurrentContext(const YamlNode& root, const std::string& path) {
  const std::string current = KubeconfigText(root, "current-context");
  if (current.empty()) {
    throw KubeconfigError("it has no current-context: set one with kubectl config use-context");
  }
  const YamlNode& context =
      KubeconfigEntry(root, "context", current, {"cluster", "user", "namespace", "extensions"});
  const YamlNode& cluster = KubeconfigEntry(
      root, "cluster", KubeconfigText(context, "cluster"),
      {"server", "tls-server-name", "certificate-authority", "certificate-authority-data",
       "insecure-skip-tls-verify", "disable-compression", "extensions"});
  Kubeconfig config{.server_name = TlsServerName(cluster),
                    .ca = PemSource(cluster, "certificate-authority", path),
                    .server = cluster["server"].text};
  const std::string insecure = KubeconfigText(cluster, "insecure-skip-tls-verify");
  if (bool unused = false; !insecure.empty() && !absl::SimpleAtob(insecure, &unused)) {
    throw KubeconfigError("insecure-skip-tls-verify must be true or false");
  }
  if (const std::string user = KubeconfigText(context, "user"); !user.empty()) {
    ReadKubeconfigUser(
        KubeconfigEntry(root, "user", user,
                        {"client-certificate", "client-certificate-data", "client-key",
                         "client-key-data", "token", "tokenFile", "extensions"}),
        path, config);
  }
  if (config.ca.empty()) RefuseMisplacedCa(root);
  return config;
}

}  // namespace

absl::StatusOr<Kubeconfig> ParseKubeconfig(const std::string& text, const std::string& path) {
  const std::string where = "--kubeconfig " + Printable(path);
  try {
    return ReadCurrentContext(*ParseYamlTree(text, kKubeconfigKeys), path);
  } catch (const YamlSyntaxError& error) {
    // yaml-cpp's message is left out, since it may quote a secret from the file.
    return absl::InvalidArgumentError(absl::StrCat(where, ":", error.line, ": not valid YAML"));
  } catch (const YamlError& error) {
    return absl::InvalidArgumentError(absl::StrCat(where, ":", error.line, ": ", error.what()));
  } catch (const KubeconfigError& error) {
    return absl::InvalidArgumentError(where + ": " + error.what());
  }
}

}  // namespace apilb
