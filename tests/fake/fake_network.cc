#include "tests/fake/fake_network.h"

#include <algorithm>
#include <cerrno>

namespace apilb {
namespace {

constexpr auto kSynInterval = std::chrono::seconds(1);
constexpr int kMaxSyns = 127;

}  // namespace

Time FakeNetwork::next_event() const {
  Time next = kNever;
  for (const FakeSocket* socket : unfinished_) {
    next = std::min({next, socket->syn_at_, socket->timeout_at()});
  }
  return next;
}

void FakeNetwork::AdvanceTo(Time time) {
  std::erase_if(unfinished_, [](const FakeSocket* socket) { return socket->finished(); });
  for (Time next = next_event(); next <= time; next = next_event()) {
    now_ = std::max(now_, next);
    // A copy, since a connect adds a socket.
    for (FakeSocket* socket : std::vector(unfinished_)) {
      if (socket->syn_at_ <= now_) SendSyn(*socket);
      if (socket->timeout_at() <= now_) {
        socket->Fail(ETIMEDOUT);
        socket->reset_in_flight_ = true;
      }
    }
  }
  now_ = std::max(now_, time);
}

bool FakeNetwork::DeliverAll() {
  bool moved = false;
  for (FakeSocket* socket : unfinished_) moved |= socket->Transmit(std::string::npos);
  return moved;
}

bool FakeNetwork::DeliverSome() {
  bool moved = false;
  for (FakeSocket* socket : unfinished_) {
    if (dice_.Percent(50)) moved |= socket->Transmit(dice_.Size(2 * faults_.send_capacity));
  }
  return moved;
}

void FakeNetwork::SetReach(const Address& address, Reach reach) {
  hosts_[address].reach = reach;
  for (FakeSocket& socket : sockets_) {
    if (socket.remote() == address) socket.Sever(reach == Reach::kBlackHole);
  }
  if (reach != Reach::kRefused) return;
  while (FakeSocket* socket = Accept(address)) socket->Close(Ending::kReset);
}

FakeSocket& FakeNetwork::Connect(const Address& address) {
  FakeSocket& socket = NewSocket(address);
  socket.syn_at_ = now_ + hosts_[address].delay;
  if (socket.syn_at_ == now_ && !dice_.Percent(faults_.lag)) SendSyn(socket);
  return socket;
}

FakeSocket* FakeNetwork::Accept(const Address& address) {
  std::deque<FakeSocket*>& queue = hosts_[address].queue;
  if (queue.empty()) return nullptr;
  FakeSocket* socket = queue.front();
  queue.pop_front();
  return socket;
}

FakeSocket& FakeNetwork::NewSocket(const Address& remote) {
  return *unfinished_.emplace_back(&sockets_.emplace_back(*this, remote));
}

void FakeNetwork::SendSyn(FakeSocket& socket) {
  Host& host = hosts_[socket.remote()];
  if (host.reach == Reach::kRefused) return socket.Fail(ECONNREFUSED);
  if (host.reach == Reach::kNoRoute) return socket.Fail(EHOSTUNREACH);
  if (host.reach == Reach::kBlackHole || host.queue.size() >= faults_.accept_queue) {
    socket.syn_at_ = now_ + kSynInterval;
    if (++socket.syns_ == kMaxSyns) socket.Fail(ETIMEDOUT);
    return;
  }
  const auto port = static_cast<uint16_t>(sockets_.size());
  FakeSocket& accepted = NewSocket(source_.WithPort(port));
  accepted.peer_ = &socket;
  socket.peer_ = &accepted;
  socket.syn_at_ = kNever;
  host.queue.push_back(&accepted);
}

void FakeNetwork::PrintTrace(const std::string& line) const {
  const std::chrono::duration<double> seconds = now_.time_since_epoch();
  std::printf("%.3f %s\n", seconds.count(), line.c_str());
  std::fflush(stdout);
}

Address FakeAddress(uint16_t port) { return *Address::FromIp("127.0.0.1", port); }

}  // namespace apilb
