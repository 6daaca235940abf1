#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <vector>

#include "control/virtual_ip/clients/client_messages.h"
#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"

namespace apilb {

// What an instance has been told about the clients of other holders, for the time when it takes the
// address. It reads no clock. One thread at a time may use it.
//
// It errs toward keeping a client, since a prod for one that has left does no harm. It forgets a
// client once two whole censuses have passed without it: the kernel may skip a socket while others
// come and go. If messages are lost, so that no census is whole, it keeps kMostGenerations.
class ClientLedger {
 public:
  // At these limits the oldest generation goes, and then new clients are ignored.
  static constexpr size_t kMostClients = 1'000'000;  // A client counts each time that it is told.
  static constexpr size_t kMostGenerations = 6;      // For each holder.
  static constexpr size_t kMostHolders = 8;          // The one that is silent for longest goes.
  // The clients of a holder that has been silent for this long have given up by themselves.
  static constexpr Duration kMemory = std::chrono::minutes(2);

  void Record(const Address& holder, const ClientMessage& message, Time now);
  // Forgets silent holders, and returns when to call it again.
  Time Expire(Time now);
  // Empties the ledger. Returns each client once, and first those that were told most recently.
  std::vector<VirtualClient> TakeAll();

  size_t size() const { return size_; }  // As kMostClients counts.

 private:
  struct Generation {
    bool is_whole() const { return parts != 0 && heard_parts.size() >= parts; }

    uint32_t number = 0;
    uint16_t parts = 0;
    std::set<uint16_t> heard_parts;
    std::vector<VirtualClient> clients;
  };
  struct Holder {
    std::deque<Generation> generations;  // From the newest to the oldest.
    Time heard_at;
  };
  using Holders = std::map<Address, Holder>;

  void KeepNewest(Holder& holder, size_t generations);
  Holders::iterator Forget(Holders::iterator holder);
  bool MakeRoom(size_t clients, const Address& for_holder);

  Holders holders_;
  size_t size_ = 0;
};

}  // namespace apilb
