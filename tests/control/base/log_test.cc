#include "control/base/log.h"

#include <gtest/gtest.h>

#include <future>
#include <string>
#include <vector>

namespace apilb {
namespace {

constexpr Duration kLogPatience = std::chrono::seconds(60);

std::string LineOfOneEvent(LogFormat format, const Log::Fields& fields) {
  std::string line;
  Log log(format, [&](std::string_view written) { line = written; });
  log.Warning("event", fields);
  log.Flush(kLogPatience);
  return line;
}

TEST(LogTest, TextQuotesOnlyWhatNeedsIt) {
  const std::string line = LineOfOneEvent(
      LogFormat::kText,
      {{"a", "[::1]:443"}, {"b", "two words"}, {"c", ""}, {"d", -3}, {"e", 0.5}, {"f", true}});
  EXPECT_EQ(line.substr(line.find("Z ")),
            R"(Z warning event a=[::1]:443 b="two words" c="" d=-3 e=0.500 f=true)");
}

TEST(LogTest, HostileTextStaysOneValueInBothFormats) {
  const std::string hostile = "\"\n\033\x7f\xff\xc2\x9b{}%s";
  const std::string quoted = R"("\"\n\u001b\u007f\ufffd\u009b{}%s")";
  const std::string text = LineOfOneEvent(LogFormat::kText, {{"reason", hostile}});
  EXPECT_EQ(text.substr(text.find("reason")), "reason=" + quoted);
  const std::string json = LineOfOneEvent(LogFormat::kJson, {{"reason", hostile}, {"n", 1}});
  EXPECT_EQ(json.substr(json.find("Z\"")),
            R"(Z","level":"warning","event":"event","reason":)" + quoted + R"(,"n":1})");
}

TEST(LogTest, BlockedSinkLosesLinesAndIsToldHowMany) {
  constexpr size_t kLines = 2 * kMaxLogBacklog / kMaxLogValue;
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  std::vector<std::string> lines;
  Log log(LogFormat::kText, [&](std::string_view line) {
    released.wait();
    lines.emplace_back(line);
  });
  for (size_t i = 0; i < kLines; ++i) log.Info("filler", {{"text", std::string(5000, 'x')}});
  const uint64_t dropped = log.dropped();
  release.set_value();
  log.Flush(kLogPatience);
  EXPECT_GE(dropped, kLines / 2);
  EXPECT_EQ(lines.size() + dropped, kLines);

  log.Info("later");
  log.Flush(kLogPatience);
  EXPECT_TRUE(lines.end()[-2].ends_with("log_lines_dropped lines=" + std::to_string(dropped)));
  EXPECT_TRUE(lines.back().ends_with("later"));
}

}  // namespace
}  // namespace apilb
