#include "healthcheck/probe/prober.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <deque>
#include <filesystem>
#include <future>

#include "tests/healthcheck/probe/doorbell.h"
#include "tests/healthcheck/probe/scripted_backend.h"

namespace apilb {
namespace {

// A prober of one backend, and what it has reported.
class ProbeLog {
 public:
  ProbeLog(const CheckOptions& options, const Address& backend) {
    auto credentials = std::make_shared<const Credentials>(Credentials{.token = "secret"});
    prober_ = *Prober::Start(
        options, [credentials] { return credentials; }, doorbell_.notify(),
        [this](const std::string& line) { warning_.set_value(line); });
    prober_->SetBackends({backend});
  }

  Prober& prober() { return *prober_; }
  std::future<std::string> warning() { return warning_.get_future(); }

  ProbeReport Next() {
    while (reports_.empty()) {
      if (!doorbell_.Wait()) throw std::runtime_error("no report came");
      for (ProbeReport& report : prober_->TakeReports()) {
        if (report.verdict.kind != Verdict::Kind::kNote) reports_.push_back(std::move(report));
      }
    }
    ProbeReport next = std::move(reports_.front());
    reports_.pop_front();
    return next;
  }

 private:
  Doorbell doorbell_;
  std::promise<std::string> warning_;
  std::deque<ProbeReport> reports_;
  std::unique_ptr<Prober> prober_;
};

struct ProberTest : testing::Test {
  using Kind = Verdict::Kind;
  using Milliseconds = std::chrono::milliseconds;

  ScriptedBackend backend;
  CheckOptions options{.mode = CheckMode::kHttp,
                       .interval = Milliseconds(20),
                       .connect_timeout = std::chrono::hours(1),
                       .timeout = std::chrono::hours(1)};
};

TEST_F(ProberTest, KeepsOneConnectionAndClosesItWithTheBackend) {
  ProbeLog log(options, backend.address());
  const Descriptor peer = backend.Accept();
  for (int i = 0; i < 3; ++i) {
    ScriptedBackend::Pass(peer);
    const ProbeReport report = log.Next();
    EXPECT_EQ(report.backend, backend.address());
    EXPECT_EQ(report.verdict.kind, Kind::kReady);
    EXPECT_GT(report.latency, Duration::zero());
  }
  ScriptedBackend::Read(peer);
  log.prober().SetBackends({});
  EXPECT_EQ(ScriptedBackend::Read(peer), "");
}

TEST_F(ProberTest, SendsNoTokenInTheClear) {
  const ProbeLog log(options, backend.address());
  const std::string request = ScriptedBackend::Read(backend.Accept());
  EXPECT_TRUE(request.starts_with("GET "));
  EXPECT_EQ(request.find("secret"), std::string::npos);
}

TEST_F(ProberTest, ProbesNowOnBothConnectionsButOnceAnInterval) {
  options.interval = std::chrono::hours(1);
  ProbeLog log(options, backend.address());
  const Descriptor first = backend.Accept();
  ScriptedBackend::Pass(first);
  log.Next();
  log.prober().RequestFreshCheck(backend.address());
  ScriptedBackend::Pass(first);
  EXPECT_EQ(log.Next().verdict.kind, Kind::kReady);
  const Descriptor fresh = backend.Accept();
  const std::string request = ScriptedBackend::Read(fresh);
  EXPECT_TRUE(request.starts_with("OPTIONS * "));
  EXPECT_GT(request.size(), 1500U);
  ScriptedBackend::Answer(fresh, 404, "");
  EXPECT_EQ(log.Next().verdict.kind, Kind::kFreshPassed);
  log.prober().RequestFreshCheck(backend.address());
  EXPECT_FALSE(backend.HasCaller(Milliseconds(300)));
}

TEST_F(ProberTest, ALateAnswerIsNotASilentBackend) {
  ProbeLog log(options, backend.address());
  const Descriptor probe = backend.Accept();
  const Descriptor fresh = backend.Accept();
  EXPECT_TRUE(ScriptedBackend::Read(fresh).starts_with("OPTIONS * "));
  ScriptedBackend::Send(fresh, "HTTP/1.1 400 Bad Request\r\nContent-Length: 1\r\n\r\n?");
  EXPECT_EQ(log.Next().verdict.kind, Kind::kLate);
  ScriptedBackend::Pass(probe);
  EXPECT_EQ(log.Next().verdict.kind, Kind::kReady);
}

TEST_F(ProberTest, OneByteOnATimedOutHandshakeEndsTheSilence) {
  options.connect_timeout = Milliseconds(500);
  options.evict_after = std::chrono::hours(1);
  ProbeLog log(options, backend.address());
  const Descriptor probe = backend.Accept();
  const Descriptor fresh = backend.Accept();
  const Verdict silent = log.Next().verdict;
  EXPECT_EQ(silent.kind, Kind::kUnreachable);
  EXPECT_GE(silent.silence, Milliseconds(1500));
  ScriptedBackend::Send(fresh, "H");
  Verdict next = log.Next().verdict;
  for (int i = 0; i < 20 && next.kind == Kind::kUnreachable; ++i) next = log.Next().verdict;
  EXPECT_EQ(next.kind, Kind::kSignOfLife);
}

TEST_F(ProberTest, ReadsOnlyTheStartOfAnEndlessBody) {
  ProbeLog log(options, backend.address());
  const Descriptor peer = backend.Accept();
  ScriptedBackend::Read(peer);
  ScriptedBackend::Send(peer, "HTTP/1.1 500 No\r\nContent-Length: 999999999999\r\n\r\n[-]log \n" +
                                  std::string(100'000, 'x'));
  EXPECT_EQ(log.Next().verdict.reason, "failed checks: log");
}

TEST_F(ProberTest, TwoLiveInOneProcessAndLeaveNoDescriptorBehind) {
  const auto count = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  ScriptedBackend other;
  const auto before = count();
  {
    ProbeLog staying(options, backend.address());
    {
      const ProbeLog leaving(options, other.address());
      ASSERT_TRUE(other.HasCaller(kScriptPatience));  // Its probe would wait for an hour.
    }
    ScriptedBackend::Pass(backend.Accept());
    EXPECT_EQ(staying.Next().verdict.kind, Kind::kReady);
  }
  EXPECT_EQ(count(), before);
}

TEST_F(ProberTest, LackOfDescriptorsCountsAgainstNoBackend) {
  ProbeLog log(options, backend.address());
  Descriptor peer = backend.Accept();
  ScriptedBackend::Pass(peer);
  ASSERT_EQ(log.Next().verdict.kind, Kind::kReady);

  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{3, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  peer = Descriptor();
  const std::future_status warned = log.warning().wait_for(kScriptPatience);
  setrlimit(RLIMIT_NOFILE, &usual);
  ASSERT_EQ(warned, std::future_status::ready);

  // Fresh checks may be ahead of the probe in the queue.
  for (int i = 0; i < 10; ++i) {
    peer = backend.Accept();
    if (ScriptedBackend::Read(peer).starts_with("GET ")) break;
  }
  ScriptedBackend::Answer(peer, 200, "ok");
  EXPECT_EQ(log.Next().verdict.kind, Kind::kReady);
}

TEST_F(ProberTest, WithoutChecksEveryBackendIsReadyUnasked) {
  options.mode = CheckMode::kNone;
  ProbeLog log(options, backend.address());
  EXPECT_EQ(log.Next().verdict.kind, Kind::kReady);
  EXPECT_FALSE(backend.HasCaller(Milliseconds(100)));
}

}  // namespace
}  // namespace apilb
