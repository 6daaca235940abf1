#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "tests/fake/streams.h"
#include "tests/simulation/fake_plane.h"

namespace apilb {

// A relay over a quiet fake network, where time passes only in Wait. It has two frontends, and its
// backends are tried in the order of their numbers.
class Conversation : public testing::Test {
 protected:
  struct Call {
    FakeSocket& client;
    FakeSocket& backend;
  };

  // One backend for each rank given.
  void Start(const std::vector<int>& ranks = {1, 1, 1}, RelayOptions options = {});
  void Wait(int milliseconds = 0);
  void SetReach(int backend, Reach reach) {
    network_.SetReach(backends_[backend].address(), reach);
  }
  void SetConnectDelay(int backend, int milliseconds);

  FakeSocket& ConnectClient(std::string_view first_bytes, int frontend = 0);
  // Aborts if nobody has connected.
  FakeSocket& Accept(int backend);
  // A connection that is committed to backend 0.
  Call Connect();
  // After each, the relay runs until all is still.
  void Send(FakeSocket& socket, std::string_view bytes);
  void SendFin(FakeSocket& socket);
  void Close(FakeSocket& socket, Ending ending);
  // Sends until every buffer on the way is full, and returns what went.
  std::string Flood(FakeSocket& socket);
  // Reads until nothing more comes.
  std::string Drain(FakeSocket& socket);

  // For each backend.
  using Counts = std::vector<uint64_t>;
  Counts Attempts() const;
  uint64_t Failovers(int backend, FailoverReason reason) const;
  uint64_t Closes(CloseReason reason, int frontend = 0) const;

  const std::string hello_ = MakeClientHello();
  FakeNetwork network_;
  FakeProcess process_{network_};
  std::deque<Backend> backends_;
  SharedPool published_{1};
  FrontendRouting routing_;  // Of the first frontend, if it is set before Start.
  std::deque<Frontend> frontends_;
  std::vector<Listener> listeners_;
  std::unique_ptr<FakePlane> plane_;
};

}  // namespace apilb
