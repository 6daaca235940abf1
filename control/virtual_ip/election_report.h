// What an AddressKeeper tells the control thread, and how that is shown to operators.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "control/base/warnings.h"
#include "control/status.h"
#include "control/virtual_ip/election/election.h"
#include "dataplane/base/address.h"

namespace apilb {

// The state of an election at one moment. It has nothing that changes with each packet, so the
// control thread is woken only when there is news.
struct ElectionReport {
  struct Peer {
    Address address;  // With port 0.
    MacAddress mac{};
    bool holds = false;
    bool can_serve = false;
    bool admitted = false;
    bool overdue = false;  // It has been heard for long, and is still not admitted.

    friend bool operator==(const Peer&, const Peer&) = default;
  };

  // Returns "holding", "standby" or "blocked".
  const char* state() const;
  // Says in a few words why the instance is in that state.
  std::string reason() const;

  std::vector<Address> addresses;  // With port 0.
  std::string interface;
  Address own;  // This machine's own address there.
  bool holds = false;
  bool leaves = false;  // It holds, and waits for its clients to be closed.
  ElectionCause cause = ElectionCause::kNone;
  std::optional<Address> other_holder;
  std::optional<MacAddress> stranger;
  std::optional<MacAddress> unadmitted_holder;  // That of `other_holder`, if it is not admitted.
  // What is on this machine and is not apilb's, such as "192.0.2.10 is on kube-ipvs0". Or empty.
  std::string foreign_here;
  std::string failure;  // Why this machine cannot hold the address, with the remedy. Or empty.
  std::string guard_failure;  // Why a WildcardGuard is missing, with the remedy. Or empty.
  uint8_t router_id = 0;
  bool misses_adverts = false;
  bool misses_hellos = false;
  std::vector<Peer> peers;  // Those that are present.
  int64_t since = 0;        // When state() last changed, in Unix seconds.
  uint64_t takeovers = 0;

  friend bool operator==(const ElectionReport&, const ElectionReport&) = default;
};

// Returns the addresses with commas between them.
std::string JoinedIps(const std::vector<Address>& addresses);
VirtualIpStatus StatusOfElection(const ElectionReport& report);
void AddElectionWarnings(const ElectionReport& report, Warnings& warnings);

}  // namespace apilb
