#include "dataplane/connection/local_ports.h"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace apilb {
namespace {

// The range is a sysctl, which may change at any time, and is likeliest to when ports run out.
constexpr Duration kRangeFreshness = std::chrono::minutes(1);
// The probes get 1/128 of the range and each frontend's reserve 1/16, which is about 220 and 1,760
// ports of Linux's default range. All reserves together get at most half.
constexpr int kProbesShare = 128;
constexpr int kFrontendShare = 16;
// A probe and its handshakes can hold a dozen ports at once. A range of less than twice this size
// keeps none for probes.
constexpr int kFewestForProbes = 32;
// How many searches for a free local port may fail before an attempt gives up. Source addresses are
// drawn at random, so they all run out at about the same time.
constexpr int kMostSearches = 2;

int PortsIn(PortRange range) { return range.last - range.first + 1; }

int PortsOfProbes(PortRange all) {
  if (PortsIn(all) < 2 * kFewestForProbes) return 0;
  return std::max(PortsIn(all) / kProbesShare, kFewestForProbes);
}

int PortsOfReserve(PortRange all, Frontend::Position position) {
  if (position.count < 2) return 0;
  return (PortsIn(all) - PortsOfProbes(all)) / std::max(kFrontendShare, 2 * position.count);
}

}  // namespace

PortRange LocalPorts::Shared(PortRange all, Frontend::Position position) {
  all.last -= PortsOfProbes(all) + position.count * PortsOfReserve(all, position);
  return all;
}

PortRange LocalPorts::Reserve(PortRange all, Frontend::Position position) {
  const int size = PortsOfReserve(all, position);
  if (size == 0) return {};
  const int first = Shared(all, position).last + 1 + position.index * size;
  return {static_cast<uint16_t>(first), static_cast<uint16_t>(first + size - 1)};
}

bool LocalPorts::LearnRange(Duration freshness, Time now) {
  if (now < looked_at_ + freshness) return false;
  looked_at_ = now;
  const PortRange was = std::exchange(all_, use_ranges_ ? kernel_.EphemeralPorts() : PortRange());
  if (all_ != was) used_up_.clear();
  count_ = all_.known() ? PortsIn(all_) : kernel_.CountEphemeralPorts().value_or(count_);
  return all_ != was;
}

LocalPorts::Capacity LocalPorts::CapacityToward(const Address& backend,
                                                const Frontend& frontend) const {
  const auto sources = static_cast<uint32_t>(
      std::max<ptrdiff_t>(std::ranges::count(sources_, backend.family(), &Address::family), 1));
  if (!all_.known()) return {.all = sources * count_};
  const Frontend::Position position = frontend.position();
  const uint32_t reserved = PortsOfReserve(all_, position);
  return {sources * (PortsIn(Shared(all_, position)) + reserved), sources * reserved};
}

int LocalPorts::Connect(Backend& backend, const Frontend& frontend, bool send_follows, Time now) {
  LearnRange(kRangeFreshness, now);
  std::erase_if(used_up_, [now](const auto& entry) { return entry.second <= now; });
  const Frontend::Position position = frontend.position();
  int socket = ConnectFrom(Shared(all_, position), backend.address(), send_follows, now);
  if (socket == -EADDRNOTAVAIL && RangeHasChanged(now)) {
    socket = ConnectFrom(Shared(all_, position), backend.address(), send_follows, now);
  }
  if (socket != -EADDRNOTAVAIL) return socket;
  backend.Count(BackendEvent::kOutOfPorts);
  const PortRange reserve = Reserve(all_, position);
  return reserve.known() ? ConnectFrom(reserve, backend.address(), send_follows, now) : socket;
}

int LocalPorts::ConnectAs(const Address& client, const Address& target, bool send_follows,
                          Time now) {
  LearnRange(kRangeFreshness, now);
  return kernel_.Connect(target, send_follows,
                         {client.WithPort(0), Shared(all_, {}), /*transparent=*/true});
}

int LocalPorts::ConnectFrom(PortRange ports, const Address& backend, bool send_follows, Time now) {
  int searches_left = kMostSearches;
  const auto connect = [&](const Address& source) {
    const std::tuple key(backend, source, ports.first);
    if (used_up_.contains(key) || searches_left == 0) return -EADDRNOTAVAIL;
    const int socket = kernel_.Connect(backend, send_follows, {source, ports});
    if (socket != -EADDRNOTAVAIL) return socket;
    --searches_left;
    // The pause grows with the number of sources, so that failed searches always take the same
    // share of the worker's time.
    used_up_.emplace(key, now + kRetry * std::max<int>(std::ssize(sources_) / kMostSearches, 1));
    return socket;
  };
  const auto fits = [&](const Address& source) { return source.family() == backend.family(); };
  if (std::ranges::none_of(sources_, fits)) return connect(Address());

  int failure = -ENODEV;
  // Start at a random source. With a rotation, backends that are also picked in rotation could each
  // get the same source every time.
  const size_t first = random_();
  for (size_t i = 0; i < sources_.size(); ++i) {
    const Address& source = sources_[(first + i) % sources_.size()];
    const int socket = fits(source) ? connect(source) : -ENODEV;
    if (socket != -EADDRNOTAVAIL && socket != -ENODEV) return socket;
    if (socket == -EADDRNOTAVAIL) failure = socket;
  }
  return failure;
}

}  // namespace apilb
