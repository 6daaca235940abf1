// One apiserver under several addresses.
#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "tests/control/registry/registry_fixture.h"

namespace apilb {
namespace {

class AliasesTest : public RegistryTest {
 protected:
  static constexpr const char* kOne4 = "192.0.2.1:1";
  static constexpr const char* kOne6 = "[2001:db8::1]:1";
  static constexpr const char* kTwo4 = "192.0.2.2:1";
  static constexpr const char* kTwo6 = "[2001:db8::2]:1";

  void ReadyWith(const char* address, uint64_t certificate) {
    Probe(address,
          {.kind = Found::kCertificate, .certificate = {.fingerprint = certificate, .expiry = 1}});
    Probe(address, {Found::kReady});
  }
  void StartWithOneName(uint64_t first, uint64_t second) {
    Start({"cp"});
    Resolve("cp", {kOne4, kTwo4, kOne6, kTwo6});
    for (const char* address : {kOne4, kOne6}) ReadyWith(address, first);
    for (const char* address : {kTwo4, kTwo6}) ReadyWith(address, second);
  }
  // The ready addresses of the best priority, which share the new clients.
  std::vector<Address> Serving() const {
    std::vector<Address> serving;
    for (const Member& member : registry_->Set().members) {
      if (member.rank == 1 && member.attributes.priority == 0)
        serving.push_back(member.backend->address());
    }
    return serving;
  }
};

TEST_F(AliasesTest, ApiserverCountsOnceAndUsesItsFittestAddress) {
  StartWithOneName(100, 200);
  EXPECT_EQ(Serving(), std::vector({At(kOne4), At(kTwo4)}));
  EXPECT_EQ(StatusAt(kOne6).same_as, kOne4);
  Probe(kOne4, {Found::kUnreachable});
  EXPECT_EQ(Serving(), std::vector({At(kTwo4), At(kOne6)}));
}

TEST_F(AliasesTest, ApiserverDrainsWhole) {
  StartWithOneName(100, 200);
  Open(kOne4, 2);
  Do(OrderKind::kDrain, kOne6);
  EXPECT_EQ(registry_->StatusOf(SpecOf(At(kOne6)), now_).value().back().connections, 2U);
  ASSERT_TRUE(Give({.kind = OrderKind::kDrain, .deadline = Duration()}, {{kOne6}}).ok());
  EXPECT_EQ(closed_[CloseReason::kDrained], 2U);
  EXPECT_EQ(Serving(), std::vector({At(kTwo4)}));
  EXPECT_EQ(registry_->NoteOfAliases({At(kOne6)}), "");
  EXPECT_TRUE(absl::IsFailedPrecondition(Give({OrderKind::kDrain}, {{kTwo4}}).status()));
  Do(OrderKind::kUndrain, kOne4);
  EXPECT_EQ(registry_->saved(), SavedState());
}

TEST_F(AliasesTest, ExternalDrainHoldsThroughARestartWithANewCertificate) {
  drain_issuer_ = "fleet";
  StartWithOneName(100, 200);
  registry_->OnExternalDrains({{SpecOf(At(kOne4)), std::nullopt}}, now_);
  for (const char* address : {kOne4, kOne6}) Probe(address, {Found::kRefused});
  for (const char* address : {kOne6, kOne4}) {
    ReadyWith(address, 300);
    EXPECT_EQ(StatusAt(kOne6).intent, "draining");
  }
}

TEST_F(AliasesTest, ReplicasWithOneCertificateStayApartAndTheNoteSaysWhatIsLeft) {
  StartWithOneName(100, 100);
  EXPECT_EQ(Serving().size(), 4U);
  Do(OrderKind::kDrain, kOne4);
  EXPECT_EQ(
      registry_->NoteOfAliases({At(kOne4)}),
      "new clients still go to [2001:db8::1]:1, [2001:db8::2]:1, which may be the same apiserver");
}

TEST_F(AliasesTest, DifferentCertificatesAreDifferentApiservers) {
  Start({"cp"});
  Resolve("cp", {kOne4, kTwo6});
  ReadyWith(kOne4, 100);
  ReadyWith(kTwo6, 200);
  EXPECT_EQ(Serving().size(), 2U);
}

}  // namespace
}  // namespace apilb
