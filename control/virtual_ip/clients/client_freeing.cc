#include "control/virtual_ip/clients/client_freeing.h"

#include <algorithm>
#include <random>
#include <string>
#include <utility>

#include "control/base/result.h"

namespace apilb {

std::vector<VirtualClient> ClientsLeftOn(const std::vector<Address>& addresses) {
  ClientCensus census(addresses, ClientTeller::kMostInCensus);
  while (!census.Continue().value_or(true)) {
  }
  return census.TakeClients();
}

absl::StatusOr<ClientFreeing> ClientFreeing::Open(const std::vector<Address>& addresses,
                                                  std::shared_ptr<NewClients> new_clients,
                                                  Send send) {
  ClientFreeing freeing;
  for (const Address& address : addresses) {
    APILB_ASSIGN_OR_RETURN(Prodder prodder, Prodder::Open(address.family()));
    freeing.prodders_.push_back(std::move(prodder));
  }
  APILB_RETURN_IF_ERROR(ClientCensus(addresses, 0).Continue().status());
  freeing.addresses_ = addresses;
  freeing.new_clients_ = std::move(new_clients);
  freeing.send_ = std::move(send);
  return freeing;
}

void ClientFreeing::SetPeers(std::vector<Address> peers) {
  for (const Address& peer : peers) {
    if (std::ranges::count(peers_, peer) > 0) continue;
    if (teller_) {
      teller_->HurryCensus();
    } else {
      // The holder may have known this instance before a restart or a reload.
      send_(peer, WriteClientMessage({.kind = ClientMessage::Kind::kAsk}));
    }
  }
  peers_ = std::move(peers);
}

void ClientFreeing::OnMessage(const Address& peer, std::string_view bytes, Time now) {
  if (std::ranges::count(peers_, peer) == 0) return;
  const std::optional<ClientMessage> message = ReadClientMessage(bytes);
  if (!message) return;
  if (message->kind == ClientMessage::Kind::kAsk && teller_) teller_->HurryCensus();
  ledger_.Record(peer, *message, now);
}

void ClientFreeing::OnTaken(Time now) {
  if (!teller_) teller_.emplace(std::random_device()());
  left_behind_ = {};  // Their connections work again.
  rounds_.Add(ledger_.TakeAll(), now);
}

void ClientFreeing::OnLost(std::vector<VirtualClient> left_behind) {
  teller_.reset();
  census_.reset();
  left_behind_ = std::move(left_behind);
}

void ClientFreeing::OnHeldElsewhere(Time now) { rounds_.Add(std::exchange(left_behind_, {}), now); }

Time ClientFreeing::Advance(Time now) {
  for (size_t i = 0; i < ClientTeller::kMostWaiting; ++i) {
    const std::optional<VirtualClient> client = new_clients_->Pop();
    if (!client) break;
    if (teller_) teller_->OnArrival(*client, now);
  }
  const Time next_prod = rounds_.Advance(now, [this](const auto& client) { return Prod(client); });
  return std::min({next_prod, ledger_.Expire(now), teller_ ? Tell(now) : kNever});
}

Time ClientFreeing::Tell(Time now) {
  const auto send_what_is_due = [&] {
    while (const std::optional<std::string> message = teller_->NextMessage(now)) {
      for (const Address& peer : peers_) send_(peer, *message);
    }
  };
  send_what_is_due();  // New clients do not wait for a slice of the census.
  if (now >= teller_->census_due()) {
    teller_->BeginCensus(now);
    census_.emplace(addresses_, ClientTeller::kMostInCensus);
  }
  if (census_) {
    const absl::StatusOr<bool> complete = census_->Continue();
    if (complete.ok() && !*complete) return now;
    teller_->EndCensus(complete.ok() ? std::optional(census_->TakeClients()) : std::nullopt);
    census_.reset();
    send_what_is_due();
  }
  return std::min(teller_->message_due(), teller_->census_due());
}

bool ClientFreeing::Prod(const VirtualClient& client) {
  for (size_t i = 0; i < addresses_.size(); ++i) {
    if (addresses_[i].family() != client.client.family()) continue;
    return prodders_[i].Prod(addresses_[i].WithPort(client.dialled_port), client.client);
  }
  return true;
}

}  // namespace apilb
