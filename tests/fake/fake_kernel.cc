// The half of FakeKernel whose calls take effect at once.
#include "tests/fake/fake_kernel.h"

#include <algorithm>
#include <cerrno>
#include <memory>

namespace apilb {

FakeKernel::FakeKernel(FakeProcess& process, std::string name)
    : process_(process),
      network_(process.network()),
      dice_(network_.dice()),
      faults_(network_.faults()),
      name_(std::move(name)) {}

FakeKernel::~FakeKernel() {
  for (const Queued& queued : batch_) Discard(queued);
  for (const Queued& queued : queue_) Discard(queued);
  FinishCloses();
  process_.Disown(*this);
}

int FakeKernel::Connect(const Address& address, bool /*send_follows*/, const Origin& /*origin*/) {
  if (dice_.Percent(faults_.slow_connect))
    network_.AdvanceTo(network_.now() + std::chrono::milliseconds(3));
  int result = -EMFILE;
  if (network_.reach(address) == Reach::kNoRoute) {
    result = -ENETUNREACH;
  } else if (dice_.Percent(faults_.no_ports)) {
    result = -EADDRNOTAVAIL;
  } else if (process_.HasRoom(1)) {
    result = process_.Open({.socket = &network_.Connect(address)});
  }
  return Traced("connect to port", address.port(), result);
}

void FakeKernel::KeepAlive(int socket) { Use(socket).KeepAlive(); }

int FakeKernel::Send(int socket, std::string_view bytes) {
  FakeSocket& fake = Use(socket);
  Require(!bytes.empty(), "a send has bytes");
  Require(!fake.fin_written(), "nothing is sent after FIN");
  return Traced("send", socket, fake.Write(bytes.substr(0, MaybeShorten(bytes.size()))));
}

void FakeKernel::SendFin(int socket) {
  Traced("fin", socket, 0);
  FakeSocket& fake = Use(socket);
  Require(!fake.connecting(), "FIN waits for the connect, which it would abort");
  fake.SendFin();
}

int FakeKernel::Peek(int socket, std::span<char> buffer) {
  FakeSocket& fake = UseForReading(socket);
  Require(!buffer.empty(), "a read has room, or its 0 would look like FIN");
  int result = fake.Available();
  if (result > 0) {
    peeked_[socket] = MaybeShorten(std::min<size_t>(result, buffer.size()));
    result = static_cast<int>(fake.unread().copy(buffer.data(), peeked_[socket]));
  }
  return Traced("peek", socket, result);
}

void FakeKernel::Skip(int socket, size_t count) {
  Traced("skip", socket, static_cast<int>(count));
  FakeSocket& fake = UseForReading(socket);
  Require(count <= peeked_[socket], "Skip consumes only what Peek has shown");
  peeked_[socket] -= count;
  fake.Read(count);
}

std::optional<Pipe> FakeKernel::OpenPipe(size_t capacity) {
  if (!process_.HasRoom(2) || dice_.Percent(faults_.no_pipe)) return std::nullopt;
  const auto pipe = std::make_shared<FakePipe>(FakePipe{.capacity = capacity});
  return Pipe{process_.Open({.pipe = pipe}), process_.Open({.pipe = pipe})};
}

void FakeKernel::ClosePipe(Pipe pipe) {
  UsePipe(pipe);
  process_.Close(pipe.read_end, Ending::kOrderly);
  process_.Close(pipe.write_end, Ending::kOrderly);
}

int FakeKernel::FillPipe(int socket, Pipe pipe, size_t limit) {
  FakeSocket& fake = UseForReading(socket);
  FakePipe& held = UsePipe(pipe);
  Require(held.bytes.empty(), "FillPipe is given an empty pipe");
  Require(limit > 0, "a read has room, or its 0 would look like FIN");
  int result = fake.Available();
  if (result > 0) {
    held.bytes = fake.Read(MaybeShorten(std::min<size_t>(result, std::min(limit, held.capacity))));
    result = static_cast<int>(held.bytes.size());
  }
  return Traced("fill pipe from", socket, result);
}

int FakeKernel::SendPipe(Pipe pipe, int socket, size_t count) {
  FakePipe& held = UsePipe(pipe);
  Require(count <= held.bytes.size(), "SendPipe moves only what the pipe holds");
  const int sent = Send(socket, std::string_view(held.bytes).substr(0, count));
  if (sent > 0) held.bytes.erase(0, sent);
  return sent;
}

void FakeKernel::ReadPipe(Pipe pipe, std::span<char> buffer) {
  FakePipe& held = UsePipe(pipe);
  Require(buffer.size() <= held.bytes.size(), "ReadPipe reads only what the pipe holds");
  held.bytes.erase(0, held.bytes.copy(buffer.data(), buffer.size()));
}

int FakeKernel::TakeError(int socket) {
  return Traced("take error", socket, Use(socket).TakeError());
}

size_t FakeKernel::Unacknowledged(int socket) {
  const FakeSocket& fake = Use(socket);
  // Linux keeps the count from before a failure, so it may never reach 0.
  return fake.failed() ? dice_.Below(2) : fake.unacknowledged();
}

Delivery FakeKernel::CheckDelivery(int socket) {
  const FakeSocket& fake = Use(socket);
  const bool pending = fake.unacknowledged() > 0;
  return {.pending = pending,
          .unanswered = pending && fake.severed() ? network_.now() - fake.severed_at() : Duration(),
          .retransmissions = fake.retransmissions};
}

std::optional<Duration> FakeKernel::UnreadAge(int socket) {
  const FakeSocket& fake = Use(socket);
  if (fake.unread().empty()) return std::nullopt;
  return network_.now() - fake.arrived_at();
}

std::optional<Address> FakeKernel::PeerAddress(int socket) {
  const FakeSocket& fake = Use(socket);
  if (fake.failed() || fake.connecting()) return std::nullopt;
  return fake.remote();
}

// Fake sockets have no address of their own.
std::optional<Address> FakeKernel::OwnAddress(int socket) {
  const FakeSocket* peer = Use(socket).peer();
  return peer != nullptr ? std::optional(peer->remote()) : std::nullopt;
}

// The world does not stand still between two system calls.
FakeSocket& FakeKernel::Use(int socket) {
  const FakeProcess::Entry& entry = process_.at(socket);
  Require(entry.socket != nullptr, "the descriptor is a connected socket");
  Require(entry.user == nullptr || entry.user == this, "a socket belongs to one kernel");
  if (dice_.Percent(faults_.eager)) {
    network_.DeliverSome();
    Progress();
  }
  return *entry.socket;
}

FakeSocket& FakeKernel::UseForReading(int socket) {
  const Watch& watch = watches_[socket];
  Require(watch.input == Stage::kNone || watch.request != Request::kReceive,
          "a socket with a kReceive is not read in another way");
  return Use(socket);
}

FakePipe& FakeKernel::UsePipe(Pipe pipe) {
  const std::shared_ptr<FakePipe>& held = process_.at(pipe.read_end).pipe;
  Require(held != nullptr && held == process_.at(pipe.write_end).pipe, "a pipe has both its ends");
  return *held;
}

size_t FakeKernel::MaybeShorten(size_t count) {
  return dice_.Percent(faults_.short_io) ? dice_.Between(1, count) : count;
}

int FakeKernel::Traced(std::string_view call, int socket, int result) {
  if (network_.tracing()) network_.Trace(name_, " ", std::string(call), " ", socket, " = ", result);
  return result;
}

}  // namespace apilb
