#pragma once

#include <chrono>
#include <cstddef>
#include <deque>
#include <functional>
#include <vector>

#include "control/virtual_ip/clients/client_messages.h"
#include "control/virtual_ip/clients/pace.h"
#include "dataplane/base/clock.h"

namespace apilb {

// Decides when to prod which client. Nobody tells whether a prod has worked: it may be lost, or its
// answer may still go to the former holder's MAC address. So each client is prodded in several
// rounds, over about 4 s, and at most 100,000 prods go out in a second. It reads no clock. One
// thread at a time may use it.
class ProdRounds {
 public:
  static constexpr size_t kRounds = 5;
  static constexpr size_t kMostLists = 4;  // A further list displaces the oldest.

  // Returns false if the prod should be tried again later.
  using Prod = std::function<bool(const VirtualClient&)>;

  void Add(std::vector<VirtualClient> clients, Time first_round);
  // Sends a bounded number of the prods that are due, and returns when to call it again.
  Time Advance(Time now, const Prod& prod);

 private:
  struct List {
    std::vector<VirtualClient> clients;
    Time due;
    size_t round = 0;
    size_t next = 0;
  };

  std::deque<List> lists_;  // From the newest to the oldest.
  Pace of_slices_{std::chrono::milliseconds(2), 2};
};

}  // namespace apilb
