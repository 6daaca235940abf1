#include "control/virtual_ip/clients/client_teller.h"

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

namespace apilb {
namespace {

constexpr Duration kRepeatAfter = std::chrono::milliseconds(50);
// The time from one census to the next grows with the clients, so that counting them takes a fixed
// share of the processor: about 1%.
constexpr Duration kCensusPeriod = std::chrono::seconds(2);
constexpr Duration kCensusPeriodPerClient = std::chrono::microseconds(100);
constexpr int kHurriedCensusSpeedUp = 10;
// Once more clients have arrived than this, and than were counted, most that the peers know of have
// probably left, and the next census is hurried.
constexpr size_t kArrivalsWorthACensus = 4096;

}  // namespace

void ClientTeller::OnArrival(const VirtualClient& client, Time now) {
  if (untold_.size() < kMostWaiting) untold_.push_back({client, now});
  if (++arrivals_since_census_ > std::max(counted_, kArrivalsWorthACensus)) hurried_ = true;
}

Time ClientTeller::census_due() const {
  if (counting_ || !census_parts_.empty()) return kNever;
  const Duration period =
      std::max(kCensusPeriod, kCensusPeriodPerClient * static_cast<int64_t>(counted_));
  return census_began_ + (hurried_ ? period / kHurriedCensusSpeedUp : period);
}

void ClientTeller::BeginCensus(Time now) {
  ++generation_;
  census_began_ = now;
  counting_ = true;
  hurried_ = false;
  arrivals_since_census_ = 0;
}

void ClientTeller::EndCensus(std::optional<std::vector<VirtualClient>> clients) {
  counting_ = false;
  if (!clients) {
    --generation_;  // Peers keep only so many generations, and must not lose the last census.
    return;
  }
  counted_ = std::min(clients->size(), kMostInCensus);
  std::span<const VirtualClient> rest(clients->data(), counted_);
  do {
    const auto part = rest.first(ClientsThatFit(rest));
    census_parts_.push_back({.kind = ClientMessage::Kind::kCensus,
                             .generation = generation_,
                             .part = static_cast<uint16_t>(census_parts_.size()),
                             .clients = {part.begin(), part.end()}});
    rest = rest.subspan(part.size());
  } while (!rest.empty());
  for (ClientMessage& part : census_parts_) part.parts = census_parts_.size();
}

// Removes as many of the oldest clients as fit in a message.
ClientMessage ClientTeller::TakeArrivals(std::deque<Waiting>& from, Time due_by) const {
  ClientMessage message{.kind = ClientMessage::Kind::kArrivals, .generation = generation_};
  for (const Waiting& one : from) {
    if (one.due > due_by || message.clients.size() == ClientMessage::kMostClients) break;
    message.clients.push_back(one.client);
  }
  message.clients.resize(ClientsThatFit(message.clients));
  from.erase(from.begin(), from.begin() + std::ssize(message.clients));
  return message;
}

std::optional<std::string> ClientTeller::NextMessage(Time now) {
  if (now >= DueAt(untold_, of_arrivals_)) {
    of_arrivals_.Count(now);
    const ClientMessage message = TakeArrivals(untold_, now);
    for (const VirtualClient& client : message.clients) {
      if (told_once_.size() < kMostWaiting) told_once_.push_back({client, now + kRepeatAfter});
    }
    return WriteClientMessage(message);
  }
  if (now >= DueAt(told_once_, of_repeats_)) {
    of_repeats_.Count(now);
    // Repeats that are nearly due share the message.
    return WriteClientMessage(TakeArrivals(told_once_, now + kRepeatAfter / 2));
  }
  if (census_parts_.empty() || now < of_census_.next()) return std::nullopt;
  of_census_.Count(now);
  std::string part = WriteClientMessage(census_parts_.front());
  census_parts_.pop_front();
  return part;
}

Time ClientTeller::DueAt(const std::deque<Waiting>& queue, const Pace& pace) {
  return queue.empty() ? kNever : std::max(queue.front().due, pace.next());
}

Time ClientTeller::message_due() const {
  return std::min({DueAt(untold_, of_arrivals_), DueAt(told_once_, of_repeats_),
                   census_parts_.empty() ? kNever : of_census_.next()});
}

}  // namespace apilb
