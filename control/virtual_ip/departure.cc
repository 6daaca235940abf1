#include "control/virtual_ip/departure.h"

#include <linux/filter.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstdint>
#include <utility>

#include "control/config/virtual_ip_flags.h"
#include "dataplane/kernel/listen.h"
#include "dataplane/kernel/socket_options.h"

namespace apilb {
namespace {

// How long the TCP handshakes that were under way at the beginning may take to reach a worker.
constexpr Duration kTimeToArrive = std::chrono::milliseconds(100);
constexpr Duration kDepartureTick = std::chrono::milliseconds(20);

// Returns a socket filter that drops the SYNs to `addresses`. Its packet begins at the TCP header.
std::vector<sock_filter> FilterOfSyns(const std::vector<Address>& addresses) {
  constexpr uint32_t kFlagsAt = 13;
  const auto in_ip_header = [](size_t offset) {
    return SKF_NET_OFF + static_cast<uint32_t>(offset);
  };
  const sock_filter pass{BPF_RET | BPF_K, 0, 0, UINT32_MAX};
  std::vector<sock_filter> filter = {
      {BPF_LD | BPF_B | BPF_ABS, 0, 0, kFlagsAt}, {BPF_JMP | BPF_JSET | BPF_K, 1, 0, TH_SYN}, pass};
  for (const Address& address : addresses) {
    const bool is_ipv4 = address.family() == AF_INET;
    const auto bytes = address.ip_bytes();
    const size_t words = bytes.size() / 4;
    // A mismatch skips the comparisons that are left for this address, and its drop.
    const auto require = [&filter](uint32_t value, size_t words_left) {
      filter.push_back(
          {BPF_JMP | BPF_JEQ | BPF_K, 0, static_cast<uint8_t>(2 * words_left + 1), value});
    };
    filter.push_back({BPF_LD | BPF_B | BPF_ABS, 0, 0, in_ip_header(0)});
    filter.push_back({BPF_ALU | BPF_RSH | BPF_K, 0, 0, 4});
    require(is_ipv4 ? 4 : 6, words);  // The IP version.
    for (size_t i = 0; i < words; ++i) {
      uint32_t word = 0;
      for (const uint8_t byte : bytes.subspan(4 * i, 4)) word = word << 8 | byte;
      filter.push_back({BPF_LD | BPF_W | BPF_ABS, 0, 0, in_ip_header((is_ipv4 ? 16 : 24) + 4 * i)});
      require(word, words - 1 - i);  // A word of the destination.
    }
    filter.push_back({BPF_RET | BPF_K, 0, 0, 0});
  }
  filter.push_back(pass);
  return filter;
}

}  // namespace

Departure::Departure(std::vector<Address> addresses, const Listeners& listeners,
                     DataPlane& data_plane)
    : addresses_(std::move(addresses)), listeners_(listeners), data_plane_(data_plane) {}

Time Departure::Advance(Time now) {
  if (!begun()) {
    begun_at_ = now;
    std::vector<sock_filter> filter = FilterOfSyns(addresses_);
    const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
    // Without the filter, only the few clients of the last moment fail. The move goes ahead.
    for (const ListenerRecord& listener : listeners_.records()) {
      if (listener.role != Listeners::Role::kFrontend) continue;
      setsockopt(listener.socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
    }
  }
  const size_t left = Close(now >= begun_at_ + kTimeToFinish ? kNever : now - kTimeToFinish);
  return left == 0 && now >= begun_at_ + kTimeToArrive ? kNever : now + kDepartureTick;
}

void Departure::End() {
  begun_at_ = kNever;
  for (const ListenerRecord& listener : listeners_.records()) {
    if (listener.role != Listeners::Role::kFrontend) continue;
    SetOption(listener.socket, SOL_SOCKET, SO_DETACH_FILTER, 0);
  }
}

// Resets the connections to the addresses that were accepted by then. Returns how many are left.
size_t Departure::Close(Time accepted_by) {
  size_t left = 0;
  const auto chosen = [&](const ConnectionSummary& connection) {
    const absl::StatusOr<Address> dialled = LocalAddress(connection.client_socket);
    if (!dialled.ok() || !HasIp(addresses_, *dialled)) return false;
    left += connection.accepted_at > accepted_by;
    return connection.accepted_at <= accepted_by;
  };
  data_plane_.CloseClients(chosen, CloseReason::kAddressMoved);
  return left;
}

}  // namespace apilb
