#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/virtual_ip/clients/client_census.h"
#include "control/virtual_ip/clients/client_ledger.h"
#include "control/virtual_ip/clients/client_teller.h"
#include "control/virtual_ip/clients/new_clients.h"
#include "control/virtual_ip/clients/prod.h"
#include "control/virtual_ip/clients/prod_rounds.h"
#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"

namespace apilb {

// Sees to it that no client is left waiting on a machine that has lost the virtual addresses.
//
// While this instance holds them, it tells its peers of its clients (ClientTeller). Otherwise it
// notes what it is told (ClientLedger). When it takes the addresses, it prods the clients of the
// former holder (ProdRounds). It does so too when an instance takes them that is not admitted, and
// so was told nothing. When it loses them, it prods its own as soon as another machine
// has them, since its resets can no longer be sent.
//
// It has no transport of its own. One thread at a time may use it; see FreeingThread. That thread
// calls Advance after any other call, when wake_socket() is readable, and at the time that Advance
// returned.
class ClientFreeing {
 public:
  // Sends one message of at most ClientMessage::kMaxBytes to a peer. It may be lost.
  using Send = std::function<void(const Address& peer, std::string_view message)>;

  // `addresses` has at most one of each family. An error names what is missing, and the remedy.
  static absl::StatusOr<ClientFreeing> Open(const std::vector<Address>& addresses,
                                            std::shared_ptr<NewClients> new_clients, Send send);

  // The admitted peers, without this machine.
  void SetPeers(std::vector<Address> peers);
  // Ignores a message from anybody else, or one that is malformed.
  void OnMessage(const Address& peer, std::string_view bytes, Time now);

  // Call this once the addresses are added and announced, or are found to be held after a reload.
  void OnTaken(Time now);
  // Call this once they are gone, with what ClientsLeftOn found then.
  void OnLost(std::vector<VirtualClient> left_behind);
  // Call this whenever another machine is known to hold the addresses, which a prod needs.
  void OnHeldElsewhere(Time now);
  // Call this when an instance that is not admitted has replaced the holder.
  void OnTakenByUnadmitted(Time now) { rounds_.Add(ledger_.TakeAll(), now); }

  // It is -1 while new clients wait for their turn to be told, since more would change nothing.
  int wake_socket() const {
    return teller_ && teller_->is_behind() ? -1 : new_clients_->wake_socket();
  }
  Time Advance(Time now);

 private:
  ClientFreeing() = default;
  Time Tell(Time now);
  bool Prod(const VirtualClient& client);

  std::vector<Address> addresses_;
  std::vector<Prodder> prodders_;  // One for each address.
  std::shared_ptr<NewClients> new_clients_;
  Send send_;
  std::vector<Address> peers_;

  std::optional<ClientTeller> teller_;      // Set while this instance holds the addresses.
  std::optional<ClientCensus> census_;      // Set while one is being taken.
  std::vector<VirtualClient> left_behind_;  // Its own, from OnLost until they can be prodded.
  ClientLedger ledger_;
  ProdRounds rounds_;
};

// Takes a whole census at once, in about a microsecond for each client. If that fails it returns
// fewer, and the next holder still frees all that it was told of.
std::vector<VirtualClient> ClientsLeftOn(const std::vector<Address>& addresses);

}  // namespace apilb
