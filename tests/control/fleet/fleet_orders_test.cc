#include "control/fleet/fleet_orders.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "control/fleet/fleet_report.h"

namespace apilb {
namespace {

using std::chrono::seconds;
using testing::HasSubstr;

absl::StatusOr<FleetOrders> OrdersOf(std::map<std::string, std::string> data) {
  return ParseFleetOrders({.data = std::move(data)});
}

BackendSpec FleetSpec(const char* text) { return ParseBackendSpec(text, 1).value(); }

TEST(FleetOrdersTest, TakesWhatAnEarlierApilbctlWroteButNoAmbiguousText) {
  const auto parse = [](const char* text) { return ParseFleetOrders({.data = {{"drain", text}}}); };
  for (const char* written : {"[2001:db8::1:11]:6443", "192.0.2.11-13:6443"}) {
    EXPECT_EQ(parse(written).value().drains.begin()->first.ToString(), written);
  }
  EXPECT_FALSE(parse("2001:db8::1:11").ok());
  EXPECT_FALSE(parse("192.0.2.11-13").ok());
}

TEST(FleetOrdersTest, ReadsBackWhatApilbctlWrites) {
  const Drains drains = {{FleetSpec("10.0.0.1:6443"), std::nullopt},
                         {FleetSpec("[fd00::1]:443"), seconds(30)},
                         {FleetSpec("cp1.example.com:6443"), seconds(0)}};
  const FleetRebalance rebalance{WallTime(seconds(1'900'000'000)), seconds(90), true};
  std::map<std::string, std::string> data = {{kRebalanceKey, RebalanceEntry(rebalance)}};
  for (const auto& [backend, deadline] : drains) data.insert(DrainEntry(backend, deadline));
  for (const auto& [key, value] : data) EXPECT_THAT(key, testing::MatchesRegex("[-._a-z0-9]+"));
  const FleetOrders orders = OrdersOf(data).value();
  EXPECT_EQ(orders.drains, drains);
  EXPECT_EQ(orders.rebalance, rebalance);
}

TEST(FleetOrdersTest, ReadsWhatPeopleSave) {
  EXPECT_EQ(OrdersOf({{"Drain.CP1", "\xEF\xBB\xBF 10.0.0.1\r\nDeadline=5s\r\n\r\n"}})->drains,
            (Drains{{FleetSpec("10.0.0.1:6443"), seconds(5)}}));
}

TEST(FleetOrdersTest, KeepsTheEarliestDeadlineOfABackendThatIsNamedTwice) {
  const auto orders = OrdersOf({{"drain.a", "10.0.0.1 deadline=9s"},
                                {"drain.b", "10.0.0.1 deadline=5s"},
                                {"drain.c", "10.0.0.1"}});
  EXPECT_EQ(orders->drains, (Drains{{FleetSpec("10.0.0.1:6443"), seconds(5)}}));
}

TEST(FleetOrdersTest, RefusesAllForOneMalformedKeyAndNamesIt) {
  const std::pair<std::string, std::string> bad[] = {{"drian.x", "10.0.0.2"},
                                                     {"drain.x", ""},
                                                     {"drain.x", "10.0.0.2 10.0.0.3"},
                                                     {"drain.x", "10.0.0.2:0"},
                                                     {"drain.x", "10.0.0.2 deadline=soon"},
                                                     {"drain.x", "a" + std::string(1024, ' ')},
                                                     {"rebalance", "over=1m"},
                                                     {"rebalance", "at=today"},
                                                     {"rebalance", "at=2030-01-31T12:00:00Z now"}};
  for (const auto& entry : bad) {
    EXPECT_THAT(std::string(OrdersOf({{"drain.good", "10.0.0.1"}, entry}).status().message()),
                HasSubstr("key '" + entry.first + "': "))
        << entry.second;
  }
  EXPECT_FALSE(ParseFleetOrders({.has_binary_data = true}).ok());
}

TEST(FleetOrdersTest, HasALimit) {
  std::map<std::string, std::string> data;
  for (int i = 1; i <= 256; ++i) data[absl::StrCat("drain.", i)] = absl::StrCat("10.0.0.1:", i);
  EXPECT_TRUE(OrdersOf(data).ok());
  data["drain.more"] = "10.0.0.2";
  EXPECT_THAT(std::string(OrdersOf(data).status().message()), HasSubstr("at most 256 drains"));
}

TEST(FleetReportTest, SurvivesItsLease) {
  const InstanceLease lease{"Node \"1\"",
                            WallTime(seconds(1'900'000'000)),
                            {"7", {{"10.0.0.1:6443", kDrainedOut}}, kRebalanceDone, "a\nfault"}};
  const InstanceLease read = ReadLease(WriteLease({"n", "f"}, "name", lease));
  EXPECT_EQ(read.instance, lease.instance);
  EXPECT_EQ(read.renewed, lease.renewed);
  EXPECT_EQ(read.report, lease.report);
  EXPECT_EQ(ReadLease(nlohmann::json::object()).report.fault, "its report cannot be read");
}

TEST(FleetReportTest, GivesLikeNamesLeasesOfTheirOwn) {
  const FleetName fleet{"n", "f"};
  EXPECT_THAT(LeaseName(fleet, "Node_1.", ""), testing::MatchesRegex("f-node-1--[0-9a-f]{10}"));
  EXPECT_NE(LeaseName(fleet, "a.b", ""), LeaseName(fleet, "a-b", ""));
  EXPECT_NE(LeaseName(fleet, "a", ":443"), LeaseName(fleet, "a", ":444"));
}

}  // namespace
}  // namespace apilb
