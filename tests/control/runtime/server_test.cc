#include "control/server.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>

#include "control/base/files.h"
#include "control/runtime/balancer.h"
#include "dataplane/kernel/listen.h"

namespace apilb {
namespace {

constexpr int kServerPatienceMs = 30'000;

bool BecomesReadable(const Descriptor& socket) {
  pollfd readable{socket.get(), POLLIN, 0};
  return poll(&readable, 1, kServerPatienceMs) == 1;
}

Descriptor Dialled(const std::string& text) {
  sockaddr_storage address{};
  const socklen_t length = Address::Parse(text)->ToSockaddr(address);
  Descriptor client(socket(AF_INET, SOCK_STREAM, 0));
  return connect(client.get(), reinterpret_cast<sockaddr*>(&address), length) == 0
             ? std::move(client)
             : Descriptor();
}

bool Carries(const Descriptor& from, const Descriptor& to) {
  char byte = 0;
  return send(from.get(), "x", 1, MSG_NOSIGNAL) == 1 && BecomesReadable(to) &&
         recv(to.get(), &byte, 1, 0) == 1 && byte == 'x';
}

// A Server and a backend of its own.
struct Embedded {
  Embedded() {
    Options options;
    options.listen = {"127.0.0.1:0"};
    options.workers = 1;
    options.control_socket.clear();
    options.check.mode = CheckMode::kNone;
    options.shutdown_grace = std::chrono::hours(1);
    options.log_sink = [](std::string_view) {};
    server = Server::Start(options).value();
    frontend = server->status().frontends.at(0).address;
  }

  // The two ends of a connection that is committed to the backend.
  std::pair<Descriptor, Descriptor> Connect() const {
    Descriptor client = Dialled(frontend);
    EXPECT_TRUE(BecomesReadable(listener));
    Descriptor accepted(accept(listener.get(), nullptr, nullptr));
    EXPECT_TRUE(Carries(client, accepted) && Carries(accepted, client));
    return {std::move(client), std::move(accepted)};
  }

  Descriptor listener = Listen(*Address::Parse("127.0.0.1:0")).value();
  std::string backend = LocalAddress(listener.get())->ToString();
  std::unique_ptr<Server> server;
  std::string frontend;
};

TEST(Server, FindsAndClosesAClient) {
  Embedded embedded;
  Server& server = *embedded.server;
  ASSERT_TRUE(server.Add({embedded.backend}).ok());
  const auto [client, accepted] = embedded.Connect();
  EXPECT_EQ(server.FindClients().value().at(0).address, "127.0.0.1");
  EXPECT_EQ(server.FindConnections({.backend = embedded.backend}).value().size(), 1U);
  EXPECT_TRUE(absl::IsNotFound(server.FindClients({.pool = "absent"}).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(server.CloseClient({}).status()));
  EXPECT_EQ(server.CloseClient({.client = "::/0"}).value(), 0U);
  EXPECT_TRUE(Carries(client, accepted));
  EXPECT_EQ(server.CloseClient({.client = "127.0.0.0/8"}).value(), 1U);
  EXPECT_TRUE(server.connections().empty());
}

TEST(Server, APoolIsMadeOrderedAndRemovedBesideTheDefaultOne) {
  Embedded embedded;
  Server& server = *embedded.server;
  const PoolOptions tenant{.name = "tenant",
                           .server_names = {"*.tenant.test"},
                           .backends = {embedded.backend + "+weight=3"},
                           .check = {.mode = CheckMode::kNone}};
  EXPECT_TRUE(server.SetPool(tenant).value().changed);
  EXPECT_FALSE(server.SetPool(tenant).value().changed);
  EXPECT_TRUE(server.status().backends.empty());
  EXPECT_EQ(server.pool("tenant").status().value().backends.at(0).weight, 3U);
  EXPECT_TRUE(absl::IsFailedPrecondition(server.pool("tenant").Drain(embedded.backend).status()));
  EXPECT_TRUE(absl::IsNotFound(server.pool("other").Add({embedded.backend}).status()));

  PoolOptions rival = tenant;
  rival.name = "rival";
  EXPECT_TRUE(absl::IsFailedPrecondition(server.SetPool(rival).status()));
  rival.server_names.clear();
  rival.check.ca.data = "not in a file";
  EXPECT_TRUE(absl::IsInvalidArgument(server.SetPool(rival).status()));
  EXPECT_EQ(server.pools().size(), 2U);

  EXPECT_TRUE(server.RemovePool("tenant").value().changed);
  EXPECT_FALSE(server.RemovePool("tenant").value().changed);
  EXPECT_EQ(server.pools().size(), 1U);
}

TEST(Server, TwoLiveInOneProcessAndLeaveSignalsAlone) {
  Embedded first;
  Embedded second;
  ASSERT_TRUE(first.server->Add({first.backend}).value().changed);
  EXPECT_TRUE(second.server->status().backends.empty());
  ASSERT_TRUE(second.server->Set({{second.backend}}).ok());
  const auto [client, backend] = second.Connect();
  first.Connect();
  first.server.reset();
  EXPECT_TRUE(Carries(client, backend));
  EXPECT_TRUE(second.server->live());
  EXPECT_EQ(second.server->connections().at(0).backend, second.backend);

  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  struct sigaction on_pipe {};
  sigaction(SIGPIPE, nullptr, &on_pipe);
  EXPECT_FALSE(sigismember(&blocked, SIGTERM));
  EXPECT_EQ(on_pipe.sa_handler, SIG_DFL);
}

TEST(Server, RefusesBadOrders) {
  const Embedded apilb;
  Server& server = *apilb.server;
  EXPECT_FALSE(server.Add({apilb.backend}).value().persisted);
  EXPECT_TRUE(absl::IsInvalidArgument(server.Add({apilb.frontend}).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(server.Add({apilb.backend, 0}).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(server.Rebalance(std::chrono::milliseconds::max()).status()));
  EXPECT_TRUE(absl::IsNotFound(server.Undrain("127.0.0.2:1").status()));
  EXPECT_TRUE(absl::IsFailedPrecondition(server.Remove(apilb.backend).status()));
  EXPECT_TRUE(absl::IsFailedPrecondition(server.Reset().status()));
}

TEST(Server, RemoveWithCloseIsDoneOnReturn) {
  const Embedded apilb;
  ASSERT_TRUE(apilb.server->Add({apilb.backend}).ok());
  const auto ends = apilb.Connect();
  ASSERT_TRUE(apilb.server->Remove(apilb.backend, OpenConnections::kClose, Force::kYes).ok());
  EXPECT_TRUE(apilb.server->status().backends.empty());
}

TEST(Server, StopWaitsForTheLastConnection) {
  const Embedded apilb;
  ASSERT_TRUE(apilb.server->Add({apilb.backend}).ok());
  {
    const auto [client, backend] = apilb.Connect();
    apilb.server->BeginStop();
    EXPECT_TRUE(apilb.server->status().stopping);
    EXPECT_TRUE(Carries(backend, client));
    EXPECT_FALSE(apilb.server->stopped());
  }
  apilb.server->Stop();
  EXPECT_TRUE(apilb.server->stopped());
}

TEST(Server, ServesOnAfterAHandoverThatFails) {
  const Embedded apilb;
  ASSERT_TRUE(apilb.server->Add({apilb.backend}).ok());
  const auto [client, backend] = apilb.Connect();
  const absl::Status failure = apilb.server->balancer().HandOver([](Handover& handover) {
    EXPECT_EQ(DecodeHandover(EncodeHandover(handover)).value().connections.size(), 1U);
    return absl::InternalError("exec failed");
  });
  EXPECT_TRUE(absl::IsInternal(failure));
  EXPECT_TRUE(Carries(client, backend));
  EXPECT_EQ(apilb.server->status().backends.at(0).connections, 1U);
  apilb.Connect();
}

TEST(Server, AnswersAReloadWith501) {
  Options options;
  options.listen.clear();
  options.workers = 1;
  options.control_socket = testing::TempDir() + "apilb-" + std::to_string(getpid()) + ".sock";
  options.log_sink = [](std::string_view) {};
  const std::unique_ptr<Server> server = Server::Start(options).value();
  sockaddr_un address{.sun_family = AF_UNIX};
  options.control_socket.copy(address.sun_path, sizeof address.sun_path - 1);
  const Descriptor client(socket(AF_UNIX, SOCK_STREAM, 0));
  ASSERT_EQ(connect(client.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  ASSERT_TRUE(WriteWhole(client.get(), "POST /v1/reload HTTP/1.1\r\nHost: apilb\r\n\r\n"));
  std::string reply(12, ' ');
  recv(client.get(), reply.data(), reply.size(), MSG_WAITALL);
  EXPECT_EQ(reply, "HTTP/1.1 501");
}

}  // namespace
}  // namespace apilb
