#include "tests/control/virtual_ip/machines.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

#include "absl/strings/str_cat.h"
#include "dataplane/kernel/listen.h"

namespace apilb {
namespace {

Descriptor PresentNamespace() {
  return Descriptor(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
}

bool HasEvent(const Descriptor& socket, int16_t events, Duration patience) {
  pollfd watched{.fd = socket.get(), .events = events};
  return poll(&watched, 1, static_cast<int>(patience / std::chrono::milliseconds(1))) == 1;
}

int PendingError(const Descriptor& socket) {
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

}  // namespace

void MachinesTest::SetUp() {
  home_ = PresentNamespace();
  if (setns(home_.get(), CLONE_NEWNET) != 0) {
    home_ = {};
    const char* ci = std::getenv("CI");
    if (ci != nullptr && std::string_view(ci) == "true") FAIL() << "network namespaces need root";
    GTEST_SKIP() << "network namespaces need root";
  }
  for (Descriptor& machine : machines_) {
    ASSERT_EQ(unshare(CLONE_NEWNET), 0);
    machine = PresentNamespace();
  }
  On(0);
  Shell("ip link add switch up type bridge mcast_snooping 0");
  for (int i = 1; i <= 3; ++i) {
    On(0);
    Shell(absl::StrCat("ip link add port", i, " up master switch type veth peer name wire netns ",
                       "/proc/", getpid(), "/fd/", machines_[i].get()));
    On(i);
    Shell(absl::StrCat("echo 0 >/proc/sys/net/ipv6/conf/wire/accept_dad; ip -batch - <<END\n",
                       "link set lo up\nlink set wire address 02:00:00:00:00:0", i, " up\n",
                       "address add ", Host(i).ip(), ipv4() ? "/24" : "/64 nodad",
                       " dev wire\nEND"));
    // Asking for a link's state also makes the kernel act on its carrier at once.
    ASSERT_TRUE(Eventually(
        [] { return Shell("ip link show wire").find("state UP") != std::string::npos; }));
    On(0);
    Shell(absl::StrCat("ip link show port", i, "; ip link show switch"));
  }
  On(1);
}

void MachinesTest::TearDown() {
  if (home_.valid()) setns(home_.get(), CLONE_NEWNET);
}

Address MachinesTest::Host(int number, uint16_t port) {
  return *Address::FromIp(absl::StrCat(ipv4() ? "10.2.0." : "fd00:2::", number), port);
}

void MachinesTest::On(int machine) {
  if (setns(machines_[machine].get(), CLONE_NEWNET) != 0) std::abort();
}

std::string MachinesTest::Shell(const std::string& command) {
  FILE* output = popen(command.c_str(), "r");
  std::string text;
  for (int byte = 0; (byte = fgetc(output)) != EOF;) text.push_back(static_cast<char>(byte));
  EXPECT_EQ(pclose(output), 0) << command;
  return text;
}

Descriptor MachinesTest::ListenOnWildcard() {
  absl::StatusOr<Descriptor> listener = Listen(Address().WithPort(kPort));
  EXPECT_TRUE(listener.ok()) << listener.status();
  return listener.ok() ? *std::move(listener) : Descriptor();
}

Descriptor MachinesTest::Dial(const Address& address) {
  Descriptor client(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  sockaddr_storage storage;
  const socklen_t length = address.ToSockaddr(storage);
  if (connect(client.get(), reinterpret_cast<sockaddr*>(&storage), length) != 0 &&
      errno != EINPROGRESS) {
    return {};
  }
  const bool made = HasEvent(client, POLLOUT, std::chrono::seconds(3)) && PendingError(client) == 0;
  return made ? std::move(client) : Descriptor();
}

Descriptor MachinesTest::Accept(const Descriptor& listener) {
  HasEvent(listener, POLLIN, std::chrono::milliseconds(100));
  return Descriptor(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
}

bool MachinesTest::IsReset(const Descriptor& socket, Duration patience) {
  return HasEvent(socket, POLLIN, patience) && PendingError(socket) == ECONNRESET;
}

bool MachinesTest::Eventually(const std::function<bool()>& condition) {
  const Time deadline = Clock::now() + std::chrono::seconds(10);
  while (!condition()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

std::string NameOfFamily(const testing::TestParamInfo<int>& info) {
  return info.param == AF_INET ? "ipv4" : "ipv6";
}

}  // namespace apilb
