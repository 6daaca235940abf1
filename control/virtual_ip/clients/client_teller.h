#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "control/virtual_ip/clients/client_messages.h"
#include "control/virtual_ip/clients/pace.h"
#include "dataplane/base/clock.h"

namespace apilb {

// Decides what the holder tells its peers about its clients, and when. It reads no clock and sends
// nothing itself. One thread at a time may use it.
//
// A new client is told at once, so that it is known even if the power fails a moment later, and
// again shortly after, in case that message was lost. A census of all clients follows every few
// seconds. It repairs any other loss, and lets a ClientLedger forget the clients that have left,
// of which nothing is told. Together these are at most 1,400 messages a second.
class ClientTeller {
 public:
  // More arrivals than this that wait to be told are left to the next census.
  static constexpr size_t kMostWaiting = 16'384;
  static constexpr size_t kMostInCensus = 500'000;

  // `generation` should be random, so that peers do not confuse it with an earlier process's.
  explicit ClientTeller(uint32_t generation) : generation_(generation) {}

  void OnArrival(const VirtualClient& client, Time now);
  // A peer knows nothing yet, so the next census comes sooner.
  void HurryCensus() { hurried_ = true; }

  // When to call BeginCensus. kNever while one is being taken or told.
  Time census_due() const;
  // Call this before the first client is counted, and EndCensus with them all. Nothing means that
  // the count failed.
  void BeginCensus(Time now);
  void EndCensus(std::optional<std::vector<VirtualClient>> clients);

  // Returns a message for every peer, if one is due. Call it until it returns nothing.
  std::optional<std::string> NextMessage(Time now);
  Time message_due() const;
  // Whether new clients wait because of the limit on messages.
  bool is_behind() const { return !untold_.empty(); }

 private:
  struct Waiting {
    VirtualClient client;
    Time due;
  };

  static Time DueAt(const std::deque<Waiting>& queue, const Pace& pace);
  ClientMessage TakeArrivals(std::deque<Waiting>& from, Time due_by) const;

  uint32_t generation_;
  std::deque<Waiting> untold_;
  std::deque<Waiting> told_once_;

  std::deque<ClientMessage> census_parts_;  // Those that are not told yet.
  Time census_began_ = kLongAgo;
  bool counting_ = false;
  bool hurried_ = false;
  size_t counted_ = 0;  // The clients in the latest census.
  size_t arrivals_since_census_ = 0;

  Pace of_arrivals_{std::chrono::milliseconds(2), 16};
  Pace of_repeats_{std::chrono::microseconds(2500), 16};
  Pace of_census_{std::chrono::milliseconds(2), 16};
};

}  // namespace apilb
