// Dropped backends, addresses that move, restarts during a drain, and a registry's warnings.
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "control/pools/backend_warnings.h"
#include "tests/control/registry/registry_fixture.h"

namespace apilb {
namespace {

class RecoveryTest : public RegistryTest {
 protected:
  static constexpr int64_t kToday = 1'800'000'000;

  void StartAndDropB() {
    options_.discover = true;
    Start({kA});
    Probe(kA, {Found::kReady});
    Discover({At(kA), At(kB)});
    Probe(kB, {Found::kRefused});
    Discover({At(kA)});
  }
  bool Has(const char* address) const { return registry_->backends().contains(At(address)); }

  std::string Warned(std::string Warning::*part = &Warning::kind) const {
    Warnings warnings;
    AddBackendWarnings(*registry_, std::chrono::system_clock::from_time_t(kToday), now_, warnings);
    std::string text;
    for (const Warning& warning : warnings.all) text += warning.*part;
    return text;
  }
};

TEST_F(RecoveryTest, DroppedBackendIsTriedOnlyWhenNothingElseIsUsable) {
  StartAndDropB();
  Reload();
  Restart({kA});
  EXPECT_FALSE(Has(kB));
  Probe(kA, {Found::kRefused});
  ASSERT_TRUE(Has(kB));
  Probe(kB, {Found::kRefused});
  Probe(kA, {Found::kReady});
  Discover({At(kA)});
  EXPECT_FALSE(Has(kB));
  EXPECT_EQ(registry_->saved().dropped, std::vector({At(kB)}));
  Discover({At(kA), At(kB)});
  EXPECT_EQ(EncodeState(registry_->saved()).find("dropped"), std::string::npos);
}

TEST_F(RecoveryTest, RemovalIsNotUndoneByTheMemory) {
  StartAndDropB();
  EXPECT_TRUE(Do(OrderKind::kRemove, kB));
  Discover({At(kA), At(kC)});
  Do(OrderKind::kRemove, kC);
  Discover({At(kA)});
  Probe(kA, {Found::kRefused});
  EXPECT_EQ(Table(), "127.0.0.1:1 config active");

  StartAndDropB();
  ASSERT_TRUE(Give({.kind = OrderKind::kSet, .force = true}).ok());
  EXPECT_FALSE(Has(kB));
}

TEST_F(RecoveryTest, OnlyTheLastFewAreRemembered) {
  StartAndDropB();
  for (int port = 100; port > 80; --port) {
    const std::string address = absl::StrCat("127.0.0.5:", port);
    Discover({At(address.c_str())});
    Probe(address.c_str(), {Found::kRefused});
  }
  EXPECT_EQ(registry_->saved().dropped.size(), kMaxDropped);
  EXPECT_EQ(registry_->saved().dropped.back().port(), 82);
}

TEST_F(RecoveryTest, AddressOfAnySourceIsOutWhileItIsOurOwn) {
  options_.discover = true;
  Start({kA, "cp"});
  Resolve("cp", {kB});
  Discover({At(kC)});
  Do(OrderKind::kAdd, "127.0.0.4:1");
  for (const char* address : {kA, kB, kC, "127.0.0.4:1"}) {
    Open(address, 2);
    own_ = At(address);
    registry_->OnLocalAddresses(now_);
    CloseDue();
    EXPECT_FALSE(Has(address));
    EXPECT_EQ(Warned(), "own_address");
    own_ = At(kOwn);
    registry_->OnLocalAddresses(now_);
    EXPECT_EQ(registry_->Set().members.size(), 4U);
    EXPECT_EQ(Warned(), "");
  }
  EXPECT_EQ(closed_[CloseReason::kRemoved], 8U);
}

TEST_F(RecoveryTest, RestartCountsOnlyWithinTheDrain) {
  Start({kA, kB});
  Probe(kB, {Found::kReady});
  Probe(kA, {Found::kRefused});
  Probe(kA, {Found::kReady});
  EXPECT_EQ(StatusAt(kA).restarted, std::nullopt);
  for (const Verdict& sign : {Verdict{Found::kRefused}, Verdict{Found::kStopping},
                              JudgeAnswer(500, "[-]poststarthook/rbac failed: x\n")}) {
    Do(OrderKind::kDrain, kA);
    Probe(kA, JudgeAnswer(500, "[-]etcd failed: x\n"));
    Probe(kA, {Found::kReady});
    EXPECT_EQ(StatusAt(kA).restarted, false);
    registry_->OnProbes({{At(kA), sign}}, now_);
    EXPECT_EQ(StatusAt(kA).restarted, false);
    Reload();
    Probe(kA, {Found::kReady});
    EXPECT_EQ(StatusAt(kA).restarted, true);
    Do(OrderKind::kUndrain, kA);
  }
}

TEST_F(RecoveryTest, CertificateWarnsFourteenDaysAhead) {
  Start({kA});
  const auto with_expiry = [this](int64_t expiry) {
    RegistrySnapshot snapshot = registry_->Snapshot();
    snapshot.backends[0].findings.certificate = {.fingerprint = static_cast<uint64_t>(expiry),
                                                 .expiry = expiry};
    Start({kA}, snapshot);
    EXPECT_EQ(registry_->Rows(now_)[0].certificate_expiry, expiry);
    return Warned(&Warning::message);
  };
  EXPECT_EQ(with_expiry(0), "");
  EXPECT_EQ(with_expiry(kToday + 14 * 86400 + 1), "");
  EXPECT_EQ(with_expiry(kToday + 14 * 86400),
            "the certificate of 127.0.0.1:1 expires at 2027-01-29T08:00:00Z; renew it");
  EXPECT_NE(with_expiry(kToday - 1).find("expired"), std::string::npos);
}

TEST_F(RecoveryTest, NameWarnsWhileItFailsAndIsWanted) {
  Start({kA, "cp"});
  Resolve("cp", {kB});
  Resolve("cp", {});
  EXPECT_EQ(Warned(), "name_not_resolved");
  Resolve("cp", {kB});
  EXPECT_EQ(Warned(), "");
  Resolve("cp", {});
  Do(OrderKind::kRemove, "cp");
  EXPECT_EQ(Warned(), "");
}

TEST_F(RecoveryTest, FullBackendsWarnOnlyWithNoRoomElsewhere) {
  options_.backend_max_connections = 2;
  Start({kA, kB});
  Open(kA, 2);
  EXPECT_EQ(Warned(), "");
  Probe(kB, {Found::kRefused});
  EXPECT_EQ(Warned(), "backends_full");
  BackendAt(kA).Release();
  EXPECT_EQ(Warned(), "");
}

}  // namespace
}  // namespace apilb
