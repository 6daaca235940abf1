#include "healthcheck/probe/verdict.h"

#include <gtest/gtest.h>

namespace apilb {
namespace {

TEST(VerdictTest, OnlyTheStatusMakesReady) {
  EXPECT_EQ(JudgeAnswer(200, "[-]shutdown failed").kind, Verdict::Kind::kReady);
  for (const int status : {204, 301, 404, 429, 503}) {
    const Verdict verdict = JudgeAnswer(status, "ok");
    EXPECT_EQ(verdict.kind, Verdict::Kind::kUnready);
    EXPECT_EQ(verdict.reason, "answered " + std::to_string(status));
    EXPECT_FALSE(verdict.admitted);
  }
}

TEST(VerdictTest, ListsTheFailedChecks) {
  const Verdict verdict = JudgeAnswer(
      500, "[+]ping ok\r\n[-]etcd failed: reason withheld\r\n[+]shutdown ok\r\n[-]log\r\n[-]\n");
  EXPECT_EQ(verdict.kind, Verdict::Kind::kUnready);
  EXPECT_EQ(verdict.reason, "failed checks: etcd, log");
  EXPECT_TRUE(verdict.etcd_failed);
  EXPECT_TRUE(verdict.admitted);
}

TEST(VerdictTest, OnlyAFailedEtcdCheckBlamesEtcd) {
  EXPECT_TRUE(JudgeAnswer(500, "[-]etcd-readiness failed").etcd_failed);
  EXPECT_FALSE(JudgeAnswer(500, "[+]etcd ok\n[-]informer-sync failed: etcd").etcd_failed);
}

TEST(VerdictTest, AnEtcdForSomeResourcesIsNotTheMainOne) {
  for (const std::string name :
       {"etcd-override-0", "etcd-override-readiness-0", "etcd-override-12", "etcd-backup"}) {
    const Verdict verdict = JudgeAnswer(500, "[+]etcd ok\n[-]" + name + " failed");
    EXPECT_EQ(verdict.kind, Verdict::Kind::kUnready) << name;
    EXPECT_FALSE(verdict.etcd_failed) << name;
    EXPECT_TRUE(JudgeAnswer(500, "[-]etcd failed\n[-]" + name + " failed").etcd_failed) << name;
  }
}

TEST(VerdictTest, AFailedStartUpHookCountsEvenIfTheReasonHasNoRoomForIt) {
  const std::string first = "[-]" + std::string(kMaxReasonSize, 'x') + " failed\n";
  EXPECT_TRUE(JudgeAnswer(500, first + "[-]poststarthook/rbac failed").starting);
  EXPECT_FALSE(JudgeAnswer(500, first + "[+]poststarthook/rbac ok").starting);
}

TEST(VerdictTest, StoppingTakesA500AndALineThatStartsWithTheCheck) {
  EXPECT_EQ(JudgeAnswer(500, "[-]etcd failed\n[-]shutdown failed").kind, Verdict::Kind::kStopping);
  EXPECT_EQ(JudgeAnswer(500, "see [-]shutdown failed").kind, Verdict::Kind::kUnready);
  EXPECT_EQ(JudgeAnswer(503, "[-]shutdown failed").kind, Verdict::Kind::kUnready);
}

TEST(VerdictTest, RefusalNamesTheFlagsThatFixIt) {
  EXPECT_EQ(JudgeAnswer(401, "").kind, Verdict::Kind::kUnauthorized);
  EXPECT_EQ(JudgeAnswer(403, "").kind, Verdict::Kind::kForbidden);
  for (const char* flag : {"--kubeconfig", "--check-cert", "--check-key", "--check-token-file"}) {
    EXPECT_NE(JudgeAnswer(401, "").reason.find(flag), std::string::npos) << flag;
  }
}

TEST(VerdictTest, ReasonsArePrintableAndBounded) {
  EXPECT_EQ(JudgeAnswer(500, "[-]a\x1b[2J\xff\x7f failed").reason, "failed checks: a?[2J??");
  const std::string reason = JudgeAnswer(500, "[-]" + std::string(5000, 'x')).reason;
  EXPECT_EQ(reason.size(), kMaxReasonSize);
  EXPECT_TRUE(reason.ends_with("x..."));
}

}  // namespace
}  // namespace apilb
