#include "control/virtual_ip/clients/client_ledger.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace apilb {
namespace {

// More than the parts of the largest census that a ClientTeller sends.
constexpr size_t kMostCensusParts = 10'000;

}  // namespace

void ClientLedger::Record(const Address& holder, const ClientMessage& message, Time now) {
  if (message.kind == ClientMessage::Kind::kAsk || message.parts > kMostCensusParts) return;
  if (!holders_.contains(holder) && holders_.size() == kMostHolders) {
    Forget(std::ranges::min_element(holders_, {},
                                    [](const auto& entry) { return entry.second.heard_at; }));
  }
  Holder& from = holders_[holder];
  from.heard_at = now;
  const auto find = [&] {
    return std::ranges::find(from.generations, message.generation, &Generation::number);
  };
  if (find() == from.generations.end()) {
    from.generations.push_front({.number = message.generation});
    KeepNewest(from, kMostGenerations);
  }
  if (!MakeRoom(message.clients.size(), holder)) return;
  const auto generation = find();
  if (generation == from.generations.end()) return;  // It was the oldest, and has made room.

  if (message.kind == ClientMessage::Kind::kCensus) {
    if (!generation->heard_parts.insert(message.part).second) return;
    generation->parts = message.parts;
  }
  generation->clients.insert(generation->clients.end(), message.clients.begin(),
                             message.clients.end());
  size_ += message.clients.size();

  int whole = 0;
  for (size_t i = 0; i < from.generations.size(); ++i) {
    if (from.generations[i].is_whole() && ++whole == 2) KeepNewest(from, i + 1);
  }
}

void ClientLedger::KeepNewest(Holder& holder, size_t generations) {
  for (; holder.generations.size() > generations; holder.generations.pop_back()) {
    size_ -= holder.generations.back().clients.size();
  }
}

ClientLedger::Holders::iterator ClientLedger::Forget(Holders::iterator holder) {
  KeepNewest(holder->second, 0);
  return holders_.erase(holder);
}

// Drops the oldest generations, first those of the other holders.
bool ClientLedger::MakeRoom(size_t clients, const Address& for_holder) {
  const auto shrink = [&](Holder& holder, size_t at_least) {
    while (size_ + clients > kMostClients && holder.generations.size() > at_least) {
      KeepNewest(holder, holder.generations.size() - 1);
    }
  };
  for (auto& [address, holder] : holders_) {
    if (address != for_holder) shrink(holder, 0);
  }
  shrink(holders_[for_holder], 1);
  return size_ + clients <= kMostClients;
}

Time ClientLedger::Expire(Time now) {
  Time next = kNever;
  for (auto holder = holders_.begin(); holder != holders_.end();) {
    const Time end = holder->second.heard_at + kMemory;
    if (end > now) next = std::min(next, end);
    holder = end > now ? std::next(holder) : Forget(holder);
  }
  return next;
}

std::vector<VirtualClient> ClientLedger::TakeAll() {
  std::vector<std::pair<VirtualClient, uint8_t>> with_ages;
  with_ages.reserve(std::exchange(size_, 0));
  for (const auto& [address, holder] : std::exchange(holders_, {})) {
    for (size_t age = 0; age < holder.generations.size(); ++age) {
      for (const VirtualClient& client : holder.generations[age].clients) {
        with_ages.emplace_back(client, age);
      }
    }
  }
  std::sort(with_ages.begin(), with_ages.end());
  std::vector<VirtualClient> clients;
  for (size_t age = 0; age < kMostGenerations; ++age) {
    for (size_t i = 0; i < with_ages.size(); ++i) {
      const auto& [client, its_age] = with_ages[i];
      if (its_age == age && (i == 0 || with_ages[i - 1].first != client)) clients.push_back(client);
    }
  }
  return clients;
}

}  // namespace apilb
