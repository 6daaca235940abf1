#include "control/credentials/kubeconfig.h"

#include <gtest/gtest.h>

#include "absl/strings/str_replace.h"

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

TEST(KubeconfigTest, RefusesLoginsThatApilbDoesNotDo) {
  for (const std::string key : {"exec", "auth-provider", "password"}) {
    EXPECT_EQ(KubeconfigProblem(KubeconfigWith("", key + ": {name: secret}")),
              "--kubeconfig /etc/k/config: its user logs in with '" + key +
                  "', which apilb does not do: use a client certificate or a token");
  }
}

TEST(KubeconfigTest, ErrorsNameTheCauseAndQuoteNoSecret) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "no current-context"},
      {"[1, 2]", "no current-context"},
      {"current-context: gone", "no context named 'gone'"},
      {"current-context: a\ncontexts: [{name: a, context: {cluster: b}}]", "no cluster named 'b'"},
      {"kind: Config\ntoken: \"\\secret\"", "config:2: not valid YAML"},
      {std::string(100'000, '['), "not valid YAML"},
      {KubeconfigWith("", "client-key-data: 'secret!'"), "client-key-data is not base64"},
      {KubeconfigWith("", "token: [secret]"), "token must be a string"},
      {KubeconfigWith("tls-server-name: a/b", ""), "'a/b' is not a host name"}};
  for (const auto& [text, cause] : cases) {
    const std::string problem = KubeconfigProblem(text);
    EXPECT_NE(problem.find(cause), std::string::npos) << problem;
    EXPECT_EQ(problem.find("secret"), std::string::npos) << problem;
  }
}

}  // namespace
}  // namespace apilb
