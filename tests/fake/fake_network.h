#pragma once

#include <cstdint>
#include <cstdio>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "tests/fake/dice.h"
#include "tests/fake/fake_socket.h"
#include "tests/fake/faults.h"

namespace apilb {

// What a connect finds at an address.
enum class Reach : uint8_t {
  kRefused,
  kListening,
  kNoRoute,    // Connect itself fails.
  kBlackHole,  // Every packet is dropped, also those of open connections.
};

// Simulated time, and every TCP connection in a test. All that happens follows from the seed.
// Single-threaded.
class FakeNetwork {
 public:
  explicit FakeNetwork(uint64_t seed = 0, const Faults& faults = {})
      : dice_(seed), faults_(faults) {}

  Dice& dice() { return dice_; }
  Faults& faults() { return faults_; }

  Time now() const { return now_; }
  // When a connect or a timeout is next due.
  Time next_event() const;
  void AdvanceTo(Time time);
  // Carries all that is in flight, or a random part of it. Each returns whether anything moved.
  bool DeliverAll();
  bool DeliverSome();
  // The bytes written to or read from any socket. While it stands still, nobody is making progress.
  size_t moved() const { return moved_; }
  void CountMoved(size_t bytes) { moved_ += bytes; }

  // An address refuses until told otherwise. One that stops listening resets the connections that
  // it has not accepted.
  void SetReach(const Address& address, Reach reach);
  Reach reach(const Address& address) { return hosts_[address].reach; }
  void SetConnectDelay(const Address& address, Duration delay) { hosts_[address].delay = delay; }
  // The address that later connections appear to come from.
  void SetSource(const Address& source) { source_ = source; }
  FakeSocket& Connect(const Address& address);
  // Null if nobody waits.
  FakeSocket* Accept(const Address& address);
  size_t waiting(const Address& address) { return hosts_[address].queue.size(); }

  // With tracing on, Trace writes its arguments to standard output as one line.
  void set_tracing(bool tracing) { tracing_ = tracing; }
  bool tracing() const { return tracing_; }
  template <typename... Parts>
  void Trace(const Parts&... parts) const {
    if (tracing_) PrintTrace(absl::StrCat(parts...));
  }

 private:
  struct Host {
    Reach reach = Reach::kRefused;
    Duration delay{};
    std::deque<FakeSocket*> queue;
  };

  FakeSocket& NewSocket(const Address& remote);
  void SendSyn(FakeSocket& socket);
  void PrintTrace(const std::string& line) const;

  Address source_ = *Address::FromIp("127.0.0.2", 0);
  Dice dice_;
  Faults faults_;
  bool tracing_ = false;
  size_t moved_ = 0;
  Time now_ = Time(std::chrono::seconds(1000));
  std::map<Address, Host> hosts_;
  std::deque<FakeSocket> sockets_;
  std::vector<FakeSocket*> unfinished_;
};

// A loopback address for a test's fake host.
Address FakeAddress(uint16_t port);

}  // namespace apilb
