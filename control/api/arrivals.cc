#include "control/api/arrivals.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "dataplane/wire/proxy_header.h"

namespace apilb {
namespace {

constexpr Duration kPartialHeaderTick = std::chrono::milliseconds(20);

}  // namespace

std::vector<Descriptor> Arrivals::TakeReady(Time now) {
  std::vector<Descriptor> ready;
  waiting_.remove_if([&](Arrival& arrival) {
    if (!SkipProxyHeader(arrival)) return arrival.since + patience_ <= now;
    ready.push_back(std::move(arrival.socket));
    return true;
  });
  return ready;
}

bool Arrivals::SkipProxyHeader(Arrival& arrival) {
  std::array<char, kMaxProxyHeader> bytes;
  const ssize_t size = recv(arrival.socket.get(), bytes.data(), bytes.size(), MSG_PEEK);
  // The HTTP library deals with a connection that has ended.
  if (size <= 0) return size == 0 || errno != EAGAIN;
  const ProxyReading reading = ReadProxyHeader({bytes.data(), static_cast<size_t>(size)});
  if (reading.kind == ProxyReading::Kind::kWhole) {
    recv(arrival.socket.get(), bytes.data(), reading.size, 0);
  }
  arrival.partial = reading.kind == ProxyReading::Kind::kPartial;
  return !arrival.partial;
}

void Arrivals::DropOldest(size_t most, Time before) {
  for (; most > 0 && !waiting_.empty() && waiting_.front().since <= before; --most) {
    waiting_.pop_front();
  }
}

std::vector<int> Arrivals::sockets() const {
  std::vector<int> all;
  for (const Arrival& arrival : waiting_) {
    if (!arrival.partial) all.push_back(arrival.socket.get());
  }
  return all;
}

Time Arrivals::NextTurn(Time now) const {
  if (std::ranges::any_of(waiting_, &Arrival::partial)) return now + kPartialHeaderTick;
  return waiting_.empty() ? kNever : waiting_.front().since + patience_;
}

}  // namespace apilb
