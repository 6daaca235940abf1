#include "tests/simulation/conversation.h"

namespace apilb {

void Conversation::Start(const std::vector<int>& ranks, RelayOptions options) {
  BackendSet set;
  for (const int rank : ranks) {
    const int number = static_cast<int>(backends_.size());
    set.members.push_back(
        {&backends_.emplace_back(FakeAddress(6443 + number), 1), rank, {.priority = number}});
    SetReach(number, Reach::kListening);
  }
  for (const int number : {0, 1}) {
    frontends_.emplace_back(std::to_string(number), published_, 1, FrontendTotals(),
                            number == 0 ? routing_ : FrontendRouting());
    listeners_.push_back({process_.Listen(FakeAddress(443 + number)), &frontends_.back()});
  }
  plane_ = std::make_unique<FakePlane>(process_, std::move(options));
  published_.Publish(set);
  plane_->Serve(listeners_);
}

void Conversation::Wait(int milliseconds) {
  plane_->RunUntil(network_.now() + std::chrono::milliseconds(milliseconds));
}

void Conversation::SetConnectDelay(int backend, int milliseconds) {
  network_.SetConnectDelay(backends_[backend].address(), std::chrono::milliseconds(milliseconds));
}

FakeSocket& Conversation::ConnectClient(std::string_view first_bytes, int frontend) {
  FakeSocket& client = network_.Connect(FakeAddress(443 + frontend));
  Send(client, first_bytes);
  return client;
}

FakeSocket& Conversation::Accept(int backend) {
  Require(network_.waiting(backends_[backend].address()) > 0, "the backend has been connected to");
  return *network_.Accept(backends_[backend].address());
}

Conversation::Call Conversation::Connect() {
  const Call call = {ConnectClient("?"), Accept(0)};
  EXPECT_EQ(call.backend.Read(), "?");
  return call;
}

void Conversation::Send(FakeSocket& socket, std::string_view bytes) {
  EXPECT_EQ(socket.Write(bytes), std::ssize(bytes));
  Wait();
}

void Conversation::SendFin(FakeSocket& socket) {
  socket.SendFin();
  Wait();
}

void Conversation::Close(FakeSocket& socket, Ending ending) {
  socket.Close(ending);
  Wait();
}

std::string Conversation::Flood(FakeSocket& socket) {
  const std::string bytes = Noise(4 << 20);
  size_t sent = 0;
  for (; socket.writable() && !socket.failed() && sent < bytes.size(); Wait()) {
    sent += socket.Write(std::string_view(bytes).substr(sent));
  }
  return bytes.substr(0, sent);
}

std::string Conversation::Drain(FakeSocket& socket) {
  std::string bytes;
  for (; !socket.unread().empty(); Wait()) bytes += socket.Read();
  return bytes;
}

Conversation::Counts Conversation::Attempts() const {
  Counts counts;
  for (const Backend& backend : backends_)
    counts.push_back(backend.totals().events[BackendEvent::kAttempt]);
  return counts;
}

uint64_t Conversation::Failovers(int backend, FailoverReason reason) const {
  return backends_[backend].totals().failovers[reason];
}

uint64_t Conversation::Closes(CloseReason reason, int frontend) const {
  return frontends_[frontend].totals().closes[reason];
}

}  // namespace apilb
