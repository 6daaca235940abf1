#include "control/virtual_ip/clients/prod_rounds.h"

#include <algorithm>
#include <array>
#include <utility>

namespace apilb {
namespace {

constexpr size_t kProdsInSlice = 200;
// The pause after each round. Linux ignores a prod within 500 ms of the last one that it answered.
constexpr std::array<int, ProdRounds::kRounds> kPauseMilliseconds = {550, 550, 1100, 2200, 0};

}  // namespace

void ProdRounds::Add(std::vector<VirtualClient> clients, Time first_round) {
  if (clients.empty()) return;
  if (lists_.size() == kMostLists) lists_.pop_back();
  lists_.push_front({.clients = std::move(clients), .due = first_round});
}

Time ProdRounds::Advance(Time now, const Prod& prod) {
  const auto list = std::ranges::find_if(lists_, [now](const List& one) { return one.due <= now; });
  if (list != lists_.end() && now >= of_slices_.next()) {
    of_slices_.Count(now);
    const size_t end = std::min(list->clients.size(), list->next + kProdsInSlice);
    while (list->next < end && prod(list->clients[list->next])) ++list->next;
    if (list->next == list->clients.size()) {
      list->next = 0;
      list->due = now + std::chrono::milliseconds(kPauseMilliseconds[list->round]);
      if (++list->round == kRounds) lists_.erase(list);
    }
  }
  Time due = kNever;
  for (const List& one : lists_) due = std::min(due, one.due);
  return std::max(due, of_slices_.next());
}

}  // namespace apilb
