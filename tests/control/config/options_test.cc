#include "control/options.h"

#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "control/config/bad_flag.h"
#include "control/config/config_file.h"
#include "control/config/settings.h"
#include "tests/control/wide_text.h"

namespace apilb {
namespace {

using namespace std::chrono_literals;

// The start of the error, as long as `expected`.
std::string StartOf(const absl::Status& status, std::string_view expected) {
  return std::string(status.message()).substr(0, expected.size());
}

TEST(SettingsTest, EachFlagSetsItsOwnMember) {
  const Settings settings = {
      {"listen", "a=:1,b=systemd"},
      {"backends", "x,y:2"},
      {"backend-port", "3"},
      {"discover", "true"},
      {"balance", "round-robin"},
      {"slow-start", "11s"},
      {"prefer-local", "true"},
      {"auto-rebalance", "0"},
      {"check", "tcp"},
      {"check-path", "/livez?verbose"},
      {"check-interval", "12s"},
      {"check-connect-timeout", "13s"},
      {"check-timeout", "14s"},
      {"check-rise", "4"},
      {"check-fall", "5"},
      {"check-ca", "ca"},
      {"check-server-name", "name"},
      {"check-cert", "cert"},
      {"check-key", "key"},
      {"check-token-file", "token"},
      {"kubeconfig", "admin.conf"},
      {"late-credentials", "true"},
      {"connect-timeout", "15s"},
      {"evict-after", "16s"},
      {"evict-unready-after", "17s"},
      {"idle-timeout", "18s"},
      {"max-connections", "6"},
      {"backend-max-connections", "9"},
      {"source-addresses", "192.0.2.1,fd00::1"},
      {"extra-ports", "21,22:23"},
      {"server-names", "*.test"},
      {"frontends", "a"},
      {"unmatched", "refuse"},
      {"hello-timeout", "24s"},
      {"allow", "a=192.0.2.0/24,fd00::/8"},
      {"accept-proxy", "192.0.2.2"},
      {"max-connections-per-client", "25"},
      {"send-proxy", "true"},
      {"transparent", "true"},
      {"fleet", "space/orders"},
      {"fleet-instance", "node"},
      {"services", "a=b"},
      {"services-names", "*.{namespace}.test"},
      {"services-networks", "10.0.0.0/8"},
      {"services-kubeconfig", "services.conf"},
      {"virtual-ip", "192.0.2.10:26,[fd00::10]"},
      {"virtual-ip-interface", "eth1"},
      {"virtual-ip-peers", "192.0.2.11,192.0.2.12"},
      {"virtual-router-id", "27"},
      {"discover-peers", "true"},
      {"workers", "7"},
      {"engine", "epoll"},
      {"disable-fast-paths", "no-iowait,splice"},
      {"control-socket", "socket"},
      {"admin-listen", ":8"},
      {"state-file", "state"},
      {"shutdown-delay", "19s"},
      {"shutdown-grace", "20s"},
      {"log-format", "json"},
      {"log-connections", "true"},
  };
  const Options options = FromSettings(settings).value();
  EXPECT_EQ(ToSettings(options), settings);
  EXPECT_EQ(options.check, (CheckOptions{.mode = CheckMode::kTcp,
                                         .path = "/livez?verbose",
                                         .interval = 12s,
                                         .connect_timeout = 13s,
                                         .timeout = 14s,
                                         .rise = 4,
                                         .fall = 5,
                                         .server_name = "name",
                                         .ca = {"ca"},
                                         .cert = {"cert"},
                                         .key = {"key"},
                                         .token = {"token"},
                                         .kubeconfig = "admin.conf",
                                         .evict_after = 16s,
                                         .evict_unready_after = 17s,
                                         .late_credentials = true}));
  EXPECT_EQ(std::tuple(options.slow_start, options.connect_timeout, options.idle_timeout,
                       options.shutdown_delay, options.shutdown_grace),
            std::tuple(11s, 15s, 18s, 19s, 20s));
  EXPECT_EQ(std::tuple(options.balance, options.engine, options.log_format),
            std::tuple(Balance::kRoundRobin, Engine::kEpoll, LogFormat::kJson));
  EXPECT_EQ(options.fast_paths, (FastPaths{.no_iowait = false, .splice = false}));
}

TEST(SettingsTest, ListenDefaultsToNoneOnlyBesideAVirtualIpWithAPort) {
  EXPECT_TRUE(FromSettings({{"virtual-ip", "192.0.2.10:6443"}}).value().listen.empty());
  EXPECT_EQ(FromSettings({{"virtual-ip", "192.0.2.10"}}).value().listen, Options().listen);
}

TEST(SettingsTest, AutoRebalanceNeedsLeastConnections) {
  EXPECT_EQ(FromSettings({{"auto-rebalance", "21s"}}).value().auto_rebalance, 21s);
  EXPECT_FALSE(FromSettings({{"auto-rebalance", "21s"}, {"balance", "round-robin"}}).ok());
}

TEST(SettingsTest, ErrorStartsWithTheFlag) {
  const Settings kCases[] = {
      {{"backend-port", "0"}},
      {{"workers", "65"}},
      {{"engine", "kqueue"}},
      {{"check-interval", "0"}},
      {{"check-path", "readyz"}},
      {{"check-path", "/a\r\nHost: b"}},
      {{"check-server-name", "a:1"}},
      {{"disable-fast-paths", "all"}},
      {{"control-socket", std::string(108, 'x')}},
      {{"listen", "a=:1,a=:2"}},
      {{"listen", ":1,127.0.0.1:1"}},
      {{"fleet", "orders"}},
      {{"fleet", "a/b/c"}},
      {{"fleet-instance", "node"}},
      {{"admin-listen", "127.0.0.1"}},
      {{"admin-listen", "a=systemd"}},
      {{"admin-listen", "127.0.0.1:443"}},
  };
  for (const Settings& settings : kCases) {
    const std::string expected = "--" + settings.begin()->first + ": ";
    EXPECT_EQ(StartOf(FromSettings(settings).status(), expected), expected);
  }
}

// Returns the default options with one member changed.
template <typename Type, typename Owner>
Options With(Type Owner::*member, std::type_identity_t<Type> value) {
  Options options;
  options.*member = value;
  return options;
}

TEST(OptionsTest, AnEmbedderMeetsTheLimitsOfTheFlags) {
  EXPECT_TRUE(Validate({}).ok());
  EXPECT_FALSE(Validate(With(&Options::backend_port, 0)).ok());
  EXPECT_FALSE(Validate(With(&Options::slow_start, -1s)).ok());
  EXPECT_FALSE(Validate(With(&Options::workers, -1)).ok());
  EXPECT_FALSE(Validate(With(&Options::backends, {"a,b"})).ok());
}

TEST(OptionsTest, FrontendsWithoutNamesGetDistinctOnes) {
  const auto specs = Frontends(With(&Options::listen, {"a=:1", "0.0.0.0:2", "[::1]:2"})).value();
  ASSERT_EQ(specs.size(), 3);
  EXPECT_EQ(specs[1].name, "default");
  EXPECT_EQ(specs[2].name, "[::1]:2");
}

TEST(OptionsTest, BackendsAreCountedAfterMerging) {
  Options options;
  options.backends = {"h0", "H0:6443"};
  for (size_t i = 1; i < kMaxBackends; ++i) options.backends.push_back("h" + std::to_string(i));
  EXPECT_EQ(Backends(options).value().size(), kMaxBackends);
  options.backends.emplace_back("one-more");
  EXPECT_FALSE(Validate(options).ok());
}

Options OptionsIn(const std::string& yaml) {
  return FromSettings(ParseConfig(yaml, "f").value().settings).value();
}

TEST(ConfigTest, EveryWayOfSavingAFileMeansTheSame) {
  Options options;
  options.listen = {":1"};
  options.backends = {"a", "[::1]:2"};
  options.prefer_local = true;
  const Settings expected = ToSettings(options);
  for (const char* yaml : {
           "listen: :1\nbackends: a,[::1]:2\nprefer-local: true\n",
           "---\n# Note\nlisten:\n- :1\n\nbackends:\n - a # One\n - '[::1]:2'\nprefer_local: Yes",
           "\xef\xbb\xbflisten: ':1'\r\nbackends: [a, '[::1]:2']\r\nprefer-local: on\r\n",
           "listen: :1\nbackends: |\n  a\n  [::1]:2\nprefer-local: TRUE\n...\n",
           "# Note\rlisten: [:1]\rbackends: a, [::1]:2\rprefer-local: true\r",
           R"({"listen": [":1"], "backends": "a, [::1]:2", "prefer-local": true})",
       }) {
    EXPECT_EQ(ToSettings(OptionsIn(yaml)), expected) << yaml;
  }
}

TEST(ConfigTest, EmptyFileIsTheDefaults) {
  for (const char* yaml : {"", "\n\n", "# Note\n", "---\n", "{}", "\xef\xbb\xbf"}) {
    EXPECT_EQ(ToSettings(OptionsIn(yaml)), ToSettings({})) << yaml;
  }
}

TEST(ConfigTest, EmptyValueIsNone) {
  const Options options = OptionsIn("listen: []\nbackends:\ncontrol-socket:\n");
  EXPECT_TRUE(options.listen.empty());
  EXPECT_TRUE(options.backends.empty());
  EXPECT_EQ(options.control_socket, "");
}

TEST(ConfigTest, ErrorPointsAtTheLine) {
  const std::pair<std::string, const char*> kCases[] = {
      {"workers: 1\nbakends: a", "f:2: unknown key 'bakends'; did you mean 'backends'?"},
      {"workers: 1\n\nworkers: 2", "f:3: 'workers' is already set on line 1"},
      {"slow-start: 1s\nslow_start: 2s", "f:2: slow-start: already set on line 1"},
      {"backends:\n- a\n- b:0\n", "f:3: backends: 'b:0' is not a backend"},
      {"\r\n\r\nslow-start: 5\r\n", "f:3: slow-start: '5' is not a duration"},
      {"workers:\nengine: auto", "f:1: workers: '' is not a whole number"},
      {"workers: [1]", "f:1: workers: expected a single value"},
      {"check:\n  path: /", "f:2: check: expected a single value"},
      {"listen:\n- address: a", "f:2: listen: expected a flat list"},
      {"backends: " + std::string(100'000, '['), "f:1: the YAML nests deeper than 64"},
      {"workers:1", "f:1: expected 'flag-name: value'"},
      {"- a", "f:1: expected 'flag-name: value'"},
      {"workers: 1\n---\nworkers: 2", "f:2: expected one YAML document"},
      {",", "f:1: expected one YAML document"},
      {"check-rise: &n 1\nslow-start: *n", "f:2: slow-start: '1' is not a duration"},
      {"workers: 1\nlisten: [::1]:443", "f:2: "},
      {"workers: 1\nbackends: [a", "f:2: not valid YAML"},
      {"workers: 1\nbackends: a: b", "f:2: not valid YAML"},
  };
  for (const auto& [yaml, expected] : kCases) {
    EXPECT_EQ(StartOf(ParseConfig(yaml, "f").status(), expected), expected);
  }
}

TEST(ConfigTest, OnlyAFileWithoutAMappingIsBlank) {
  for (const char* yaml :
       {"", " \r\n", "# allow: 192.0.2.1\n", "---\n", "\xef\xbb\xbf", "\xff\xfe"}) {
    EXPECT_TRUE(ParseConfig(yaml, "f").value().is_blank) << yaml;
  }
  for (const char* yaml : {"{}", "# Note\n{}\n", "workers: 0"}) {
    EXPECT_FALSE(ParseConfig(yaml, "f").value().is_blank) << yaml;
  }
}

TEST(ConfigTest, AliasesAndMergesAreWrittenOut) {
  const Config config = ParseConfig(R"(
x-office: &office [192.0.2.0/24]
x-common: &common {check-interval: 7s, check-rise: 3}
<<: *common
allow: [*office, 198.51.100.1]
pools:
  a: &a
    <<: *common
    check-rise: 4
    backends: [&b {address: b, weight: 2}, {<<: *b, address: c}]
  b: *a
)",
                                    "f")
                            .value();
  EXPECT_EQ(config.settings, (Settings{{"allow", "192.0.2.0/24,198.51.100.1"},
                                       {"check-interval", "7s"},
                                       {"check-rise", "3"}}));
  const Settings pool = {
      {"backends", "b+weight=2,c+weight=2"}, {"check-interval", "7s"}, {"check-rise", "4"}};
  EXPECT_EQ(config.pools.at("a").settings, pool);
  EXPECT_EQ(config.pools.at("b").settings, pool);
}

TEST(ConfigTest, AnErrorIsLocatedByItsSubjectAndNotByItsWords) {
  const Config config =
      ParseConfig("workers: 1\nengine: auto\npools:\n  a:\n    check: tcp", "f").value();
  const absl::Status vague = absl::InvalidArgumentError("pool 'a': --workers: why");
  EXPECT_EQ(Locate(vague, "f", config), vague);
  EXPECT_EQ(Locate(AboutFlag("engine", vague), "f", config).message(),
            "f:2: pool 'a': --workers: why");
  EXPECT_EQ(Locate(InPool("a", BadFlag("check", "why")), "f", config).message(),
            "f:5: pool 'a': check: why");
  EXPECT_EQ(Locate(BadFlag("engine", "why"), "f", config, {{"engine", "epoll"}}).message(),
            "--engine: why");
}

TEST(ConfigTest, AWideCharacterThatHoldsTheByteOfACarriageReturnIsKept) {
  std::string bytes = "\xff\xfe";
  for (const char c : std::string("state-file: a")) bytes += {c, '\0'};
  bytes += "\x0d\x01";
  EXPECT_EQ(ParseConfig(bytes, "f").value().settings.at("state-file"), "a\xc4\x8d");
}

TEST(ConfigTest, WideTextHasTheSameValuesAndLines) {
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    for (const auto& [name, bytes] :
         WideForms(absl::StrCat("# Note", end, end, "backends: a", end))) {
      const Config config = ParseConfig(bytes, "f").value();
      EXPECT_EQ(config.settings.at("backends"), "a") << name;
      EXPECT_EQ(config.lines.at("backends"), 3) << name;
    }
  }
}

}  // namespace
}  // namespace apilb
