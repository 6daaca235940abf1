#include "control/specs.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

#include "control/base/text.h"

namespace apilb {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;

TEST(BackendSpecTest, EverySpellingHasOneCanonicalForm) {
  const std::pair<const char*, const char*> kCases[] = {
      {"127.0.0.1", "127.0.0.1:6443"},
      {" 127.0.0.1:80\r\n", "127.0.0.1:80"},
      {"CP-1.Example.COM", "cp-1.example.com:6443"},
      {"cp-1.example.com.:1", "cp-1.example.com.:1"},
      {"192.0.2.11.example.com", "192.0.2.11.example.com:6443"},
      {"192-0-2-11", "192-0-2-11:6443"},
      {"2001:db8::11", "[2001:db8::11]:6443"},
      {"fd00::1:a", "[fd00::1:a]:6443"},
      {"fd00:1:2:3:4:5:6:443", "[fd00:1:2:3:4:5:6:443]:6443"},
      {"[fd00::20:6443]", "[fd00::20:6443]:6443"},
      {"3com", "3com:6443"},
      {"[0:0::1]:443", "[::1]:443"},
      {"[FD00::A]", "[fd00::a]:6443"},
      {"fd00::1", "[fd00::1]:6443"},
      {"[::ffff:127.0.0.1]:5", "127.0.0.1:5"},
      {"HTTPS://cp-1:6444/", "cp-1:6444"},
      {"https://[::1]:6444", "[::1]:6444"},
      {"https://cp-1", "cp-1:443"},
  };
  for (const auto& [text, canonical] : kCases) {
    const absl::StatusOr<BackendSpec> spec = ParseBackendSpec(text, 6443);
    ASSERT_TRUE(spec.ok()) << spec.status();
    EXPECT_EQ(spec->ToString(), canonical);
    EXPECT_EQ(ParseBackendSpec(canonical, 1), spec);
  }
}

TEST(BackendSpecTest, RefusesWhatNamesNoSingleHost) {
  for (const std::string& text :
       {""s,     ":6443"s,        "a:0"s,           "a:65536"s,     "a:"s,
        "a:x"s,  "0.0.0.0"s,      "[::]:1"s,        "a b"s,         "a..b"s,
        "-a"s,   "http://a"s,     "https://a/api"s, "https://"s,    "user@a"s,
        "[::1"s, "fe80::1%eth0"s, "127.0.0.1\0x"s,  "caf\xc3\xa9"s, std::string(64, 'a')}) {
    EXPECT_FALSE(ParseBackendSpec(text, 6443).ok()) << Printable(text);
  }
}

TEST(BackendSpecTest, MistypedAddressIsNotTakenForAName) {
  for (const char* text : {"127.1", "127.0.0.256", "127.0.0.01", "6443", "0x7f000001",
                           "192.0.2.11-13", "192.0.2.11-13:6443", "192.0.2-4", "192.0.2.x",
                           "192.0.2.11_6443", "https://192.0.2.11-13"}) {
    EXPECT_FALSE(ParseBackendSpec(text, 6443).ok()) << text;
  }
}

TEST(BackendSpecTest, ALastGroupThatCouldBeAPortShowsBothWays) {
  for (const char* text : {"fd00::20:6443", "https://FD00::20:6443/"}) {
    EXPECT_TRUE(
        std::string(ParseBackendSpec(text, 1).status().message())
            .ends_with("write [fd00::20]:6443 for a port, or [fd00::20:6443] for an address"));
  }
}

TEST(FrontendSpecTest, FillsInWhatIsLeftOut) {
  const std::tuple<const char*, const char*, const char*> kCases[] = {
      {":443", "", "[::]:443"},
      {"443", "", "[::]:443"},
      {"public=443", "public", "[::]:443"},
      {"*:443", "", "[::]:443"},
      {"0.0.0.0:0", "", "0.0.0.0:0"},
      {"Public=", "Public", "[::]:6443"},
      {"in=localhost", "in", "127.0.0.1:6443"},
      {"v6=[::1]:1", "v6", "[::1]:1"},
  };
  for (const auto& [text, name, address] : kCases) {
    EXPECT_EQ(ParseFrontendSpec(text, 6443).value(),
              (FrontendSpec{name, *Address::Parse(address)}));
  }
  EXPECT_EQ(ParseFrontendSpec("api=systemd", 6443).value(), FrontendSpec{.name = "api"});
  for (const char* text : {"0", "65536", "fd00::20:6443", "systemd", "=:443", "a b=:443", "a=b=:1",
                           "example.com:443"}) {
    EXPECT_FALSE(ParseFrontendSpec(text, 6443).ok()) << text;
  }
}

TEST(DurationTest, NeedsAUnitAndStaysInRange) {
  EXPECT_EQ(ParseDuration("0").value(), 0s);
  EXPECT_EQ(ParseDuration("1.5S").value(), 1500ms);
  EXPECT_EQ(ParseDuration("1h30m").value(), 90min);
  EXPECT_EQ(ParseDuration("5min").value(), 5min);
  EXPECT_EQ(ParseDuration("1 hour 30 Sec").value(), 3630s);
  EXPECT_EQ(ParseDuration("1.5d").value(), 36h);
  EXPECT_EQ(ParseDuration("720h").value(), kMaxDuration);
  for (const char* text : {"", "5", "-1s", "inf", "721h", "31d", "1h30", "1 5s", "min", "5 months",
                           "1..5s", "1,5s", "99999999999999999999h"}) {
    EXPECT_FALSE(ParseDuration(text).ok()) << text;
  }
}

TEST(DurationTest, SurvivesBeingWritten) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const Duration duration((random() % kMaxDuration.count()) >> (random() % 50));
    ASSERT_EQ(ParseDuration(FormatDuration(duration)).value(), duration);
  }
}

TEST(IntegerTest, IsPlainDecimalWithinItsLimits) {
  EXPECT_EQ(ParseInteger("010", 1, 10).value(), 10);
  for (const char* text : {"", "0", "11", "1.0", "0x1", "1e1", "1k", "99999999999999999999"}) {
    EXPECT_FALSE(ParseInteger(text, 1, 10).ok()) << text;
  }
}

TEST(TextTest, QuotedTextIsShortAndCannotDriveATerminal) {
  EXPECT_EQ(Quoted("a\033[2J\n\xc2\x9b"), R"('a\x1b[2J\x0a\xc2\x9b')");
  EXPECT_LT(Quoted(std::string(100'000, 'a')).size(), 120);
}

TEST(TextTest, SuggestsOnlyWhatIsClose) {
  const std::vector<std::string_view> words = {"backends", "backend-port", "check-interval", "set"};
  EXPECT_EQ(Nearest("backend", words), "backends");
  EXPECT_EQ(Nearest("BAKCENDS", words), "backends");
  EXPECT_EQ(Nearest("interval", words), "check-interval");
  EXPECT_EQ(Nearest("colour", words), "");
  EXPECT_EQ(Nearest("", words), "");
}

}  // namespace
}  // namespace apilb
