#include "control/credentials/kubeconfig.h"

#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "absl/strings/str_replace.h"
#include "tests/control/wide_text.h"

namespace apilb {
namespace {

std::string KubeconfigWith(const std::string& cluster, const std::string& user) {
  return R"(apiVersion: v1
kind: Config
current-context: second
contexts:
- {name: first, context: {cluster: other, user: other}}
- {name: second, context: {cluster: ours, user: me}}
clusters:
- {name: other, cluster: {certificate-authority: /other}}
- {name: ours, cluster: {)" +
         cluster + R"(}}
users:
- {name: other, user: {exec: {command: login}}}
- {name: me, user: {)" +
         user + "}}\n";
}

absl::StatusOr<Kubeconfig> ReadKubeconfig(const std::string& text) {
  return ParseKubeconfig(text, "/etc/k/config");
}

std::string KubeconfigProblem(const std::string& text) {
  return std::string(ReadKubeconfig(text).status().message());
}

TEST(KubeconfigTest, DecodesTheInlineDataOfTheCurrentContext) {
  const std::string text = KubeconfigWith(
      "certificate-authority-data: Y2E=, certificate-authority: unused, tls-server-name: CP.test",
      "client-certificate-data: Y2VydA==, client-key-data: a2V5, token: word, exec: null");
  for (const std::string& saved :
       {text, "\xEF\xBB\xBF" + absl::StrReplaceAll(text, {{"\n", "\r\n\r\n"}})}) {
    const auto config = ReadKubeconfig(saved);
    ASSERT_TRUE(config.ok()) << config.status();
    EXPECT_EQ(config->ca, CredentialSource{.data = "ca"});
    EXPECT_EQ(config->cert, CredentialSource{.data = "cert"});
    EXPECT_EQ(config->key, CredentialSource{.data = "key"});
    EXPECT_EQ(config->token, CredentialSource{.data = "word"});
    EXPECT_EQ(config->server_name, "cp.test");
  }
}

TEST(KubeconfigTest, RelativePathsStartAtItsFolder) {
  const auto config = ReadKubeconfig(
      KubeconfigWith("certificate-authority: pki/ca.crt",
                     "client-certificate: /abs.crt, client-key: ../key, token: old, tokenFile: t"));
  ASSERT_TRUE(config.ok()) << config.status();
  EXPECT_EQ(config->ca.file, "/etc/k/pki/ca.crt");
  EXPECT_EQ(config->cert.file, "/abs.crt");
  EXPECT_EQ(config->key.file, "/etc/k/../key");
  EXPECT_EQ(config->token, CredentialSource{.file = "/etc/k/t"});
}

TEST(KubeconfigTest, RefusesWhatChangesWhoActsOrWhereRequestsGo) {
  for (const std::string key : {"exec", "auth-provider", "username", "password", "as", "as-uid",
                                "as-groups", "as-user-extra"}) {
    for (const char* value : {": secret", ": [secret]", ": {name: secret}"}) {
      const std::string problem = KubeconfigProblem(KubeconfigWith("", key + value));
      EXPECT_NE(problem.find(":12: apilb does not support '" + key + "'"), std::string::npos);
      EXPECT_EQ(problem.find("secret"), std::string::npos) << problem;
    }
    for (const char* empty : {": ''", ": []", ": {}", ": null"}) {
      EXPECT_EQ(KubeconfigProblem(KubeconfigWith("", key + empty)), "");
    }
  }
  EXPECT_NE(KubeconfigProblem(KubeconfigWith("proxy-url: 'http://p'", "")).find("'proxy-url'"),
            std::string::npos);
  EXPECT_NE(KubeconfigProblem(KubeconfigWith("", "as-later-field: x")).find(":12: unknown key"),
            std::string::npos);
}

TEST(KubeconfigTest, ErrorsNameTheCauseAndQuoteNoSecret) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "no current-context"},
      {"[1, 2]", "no current-context"},
      {"current-context: gone", "no context named 'gone'"},
      {"current-context: a\ncontexts: [{name: a, context: {cluster: b}}]", "no cluster named 'b'"},
      {"kind: Config\ntoken: \"\\secret\"", "config:2: not valid YAML"},
      {std::string(100'000, '['), "nests deeper than 64"},
      {KubeconfigWith("", "client-key-data: 'secret!'"), "client-key-data is not base64"},
      {KubeconfigWith("", "token: [secret]"), "token must be a string"},
      {KubeconfigWith("tls-server-name: a/b", ""), "'a/b' is not a host name"}};
  for (const auto& [text, cause] : cases) {
    const std::string problem = KubeconfigProblem(text);
    EXPECT_NE(problem.find(cause), std::string::npos) << problem;
    EXPECT_EQ(problem.find("secret"), std::string::npos) << problem;
  }
}

// `rest` starts on line 6, in the entry of the current cluster.
std::string KubeconfigEndingIn(const std::string& rest) {
  return R"(base: &base {certificate-authority: /ca}
current-context: c
contexts: [{name: c, context: {cluster: ours}}]
clusters:
- name: ours
)" + rest;
}

TEST(KubeconfigTest, AMergedCaCountsHoweverTheFileIsSaved) {
  for (const char* end : {"\n", "\r\n", "\r"}) {
    const std::string text = absl::StrReplaceAll(
        KubeconfigEndingIn("  cluster: # Note\n    <<: *base\n"), {{"\n", end}});
    EXPECT_EQ(ReadKubeconfig(text).value().ca.file, "/ca");
    for (const auto& [name, bytes] : WideForms(text)) {
      EXPECT_EQ(ReadKubeconfig(bytes).value().ca.file, "/ca") << name;
    }
  }
}

TEST(KubeconfigTest, RefusesAMalformedEntry) {
  const std::string cluster = "  cluster:\n    server: s\n";
  const std::pair<std::string, std::string> cases[] = {
      {cluster + "  cluster: *base", ":8: 'cluster' is already set on line 6"},
      {cluster + "- {name: ours, cluster: *base}", ":8: there is already a cluster named 'ours'"},
      {"  cluster:\n  - certificate-authority: secret", ":5: the cluster named 'ours' needs a map"},
      {"  cluster: secret", "needs a mapping under 'cluster:'"},
      {"  cluster:\n  certificate-authority: secret", "needs a mapping under 'cluster:'"},
      {"  Cluster: *base", "needs a mapping under 'cluster:'"},
      {cluster + "  certificate-authority: secret", ":8: unknown key in the cluster named 'ours'"},
      {cluster + "    certifcate-authority: secret", ":8: unknown key"},
      {cluster + "    certificate-authority:\n    /secret\n", ":9: unknown key"},
      {"  cluster: {certificate-authority-data:secret}", ":6: unknown key"},
      {cluster + "certificate-authority: secret", ":8: a certificate-authority has no effect"},
      {cluster + "- certificate-authority: secret", ":8: a certificate-authority has no effect"},
      {cluster + "- cluster: {certificate-authority: secret}", "has no effect"},
      {cluster + "      certificate-authority:secret", "has no effect"},
      {cluster + "    extensions:\n      certificate-authority-data: secret", "has no effect"},
      {cluster + "    certificate-authority:\n/secret\n", ":9: unknown key"},
      {cluster + "    insecure-skip-tls-verify: secret", "must be true or false"},
      {cluster + "---\ncertificate-authority: secret", "expected one YAML document"}};
  for (const auto& [rest, cause] : cases) {
    const std::string problem = KubeconfigProblem(KubeconfigEndingIn(rest));
    EXPECT_NE(problem.find(cause), std::string::npos) << rest << "\n" << problem;
    EXPECT_EQ(problem.find("secret"), std::string::npos) << problem;
  }
  EXPECT_NE(
      KubeconfigProblem(absl::StrReplaceAll(KubeconfigWith("", ""), {{"user: {}", "user: []"}}))
          .find("the user named 'me' needs a mapping under 'user:'"),
      std::string::npos);
}

TEST(KubeconfigTest, ATlsServerNameHasNoPortAndSoIsNeverAmbiguous) {
  const auto config =
      ReadKubeconfig(KubeconfigEndingIn("  cluster: {tls-server-name: 'fd00::1:2'}"));
  EXPECT_EQ(config.value().server_name, "fd00::1:2");
}

TEST(KubeconfigTest, AClusterMayHaveNoCa) {
  for (const char* rest : {"", "  cluster:", "  cluster: {insecure-skip-tls-verify: true}",
                           "  cluster: {certificate-authority-data: '', proxy-url: ''}",
                           "  cluster: {extensions: [{name: e, extension: {data: d}}]}",
                           "  cluster: {}\n- {name: other, cluster: *base}"}) {
    EXPECT_TRUE(ReadKubeconfig(KubeconfigEndingIn(rest)).value().ca.empty()) << rest;
  }
  EXPECT_TRUE(
      ReadKubeconfig(KubeconfigWith("", "client-certificate: c, client-certificate-data: ''"))
          .ok());
}

}  // namespace
}  // namespace apilb
