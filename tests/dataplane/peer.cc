#include "tests/dataplane/peer.h"

#include <gtest/gtest.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>
#include <thread>
#include <utility>

#include "dataplane/base/clock.h"
#include "dataplane/kernel/listen.h"

namespace apilb {
namespace {

// A ring that goes away interrupts the system calls of the thread that had it.
template <typename Call>
ssize_t Uninterrupted(Call call) {
  ssize_t result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

}  // namespace

bool Eventually(const std::function<bool()>& condition) {
  const Time deadline = Clock::now() + kPatience;
  while (!condition()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

Peer::Peer(Descriptor socket) : socket_(std::move(socket)) {
  const timeval patience = {.tv_sec = kPatience.count()};
  const int on = 1;
  setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

Peer Peer::Connect(const Address& address) {
  Peer peer(Descriptor(::socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0)));
  sockaddr_storage storage{};
  const socklen_t length = address.ToSockaddr(storage);
  // Not blocking, so that a reset which follows at once is left for a read to find.
  int nonblocking = 1;
  ioctl(peer.socket_.get(), FIONBIO, &nonblocking);
  const int result = connect(peer.socket_.get(), reinterpret_cast<sockaddr*>(&storage), length);
  EXPECT_TRUE(result == 0 || errno == EINPROGRESS) << "connect: errno " << errno;
  pollfd connected = {.fd = peer.socket_.get(), .events = POLLOUT};
  Uninterrupted([&] { return poll(&connected, 1, kPatience.count() * 1000); });
  nonblocking = 0;
  ioctl(peer.socket_.get(), FIONBIO, &nonblocking);
  return peer;
}

void Peer::Send(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = Uninterrupted(
        [&] { return send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL); });
    ASSERT_GT(sent, 0) << "send: errno " << errno;
    bytes.remove_prefix(sent);
  }
}

size_t Peer::SendWhatFits(std::string_view bytes) {
  const ssize_t sent = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  return sent < 0 ? 0 : sent;
}

void Peer::SendFin() { EXPECT_EQ(shutdown(socket_.get(), SHUT_WR), 0); }

void Peer::Reset() {
  const linger abort = {.l_onoff = 1, .l_linger = 0};
  setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &abort, sizeof abort);
  socket_ = Descriptor();
}

std::string Peer::Read(size_t count) {
  std::string bytes(count, '\0');
  size_t filled = 0;
  while (filled < count) {
    const ssize_t got =
        Uninterrupted([&] { return recv(socket_.get(), &bytes[filled], count - filled, 0); });
    if (got <= 0) break;
    filled += got;
  }
  bytes.resize(filled);
  return bytes;
}

bool Peer::ReadsFin() {
  char byte = 0;
  return Uninterrupted([&] { return recv(socket_.get(), &byte, 1, 0); }) == 0;
}

bool Peer::ReadsReset() {
  char byte = 0;
  return Uninterrupted([&] { return recv(socket_.get(), &byte, 1, 0); }) < 0 && errno == ECONNRESET;
}

bool Peer::Delivered() const {
  int unacknowledged = 0;
  return ioctl(socket_.get(), SIOCOUTQ, &unacknowledged) == 0 && unacknowledged == 0;
}

Port::Port(std::string_view ip) {
  const Address any_port = Address::FromIp(ip, 0).value_or(Address());
  socket_ = Descriptor(::socket(any_port.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_storage storage{};
  const socklen_t length = any_port.ToSockaddr(storage);
  if (bind(socket(), reinterpret_cast<sockaddr*>(&storage), length) != 0) return;
  address_ = LocalAddress(socket()).value();
}

void Port::Listen() { EXPECT_EQ(listen(socket(), SOMAXCONN), 0); }

Peer Port::Accept() {
  pollfd waiting = {.fd = socket(), .events = POLLIN};
  Uninterrupted([&] { return poll(&waiting, 1, kPatience.count() * 1000); });
  Descriptor accepted(accept4(socket(), nullptr, nullptr, SOCK_CLOEXEC));
  EXPECT_TRUE(accepted.valid()) << "nobody connected to " << address_.ToString();
  return Peer(std::move(accepted));
}

}  // namespace apilb
