// The messages in which the holder of a virtual address tells its peers of its clients.
//
// All numbers are big-endian. A message has a kind (1 byte), a generation (4), a part and a count
// of parts (2 each), and the counts of its IPv4 and IPv6 clients (1 each). Then come those clients,
// each as the port that it dialled, its IP address and its own port. Later bytes are ignored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dataplane/base/address.h"

namespace apilb {

// One connection to the virtual address of the client's family.
struct VirtualClient {
  Address client;
  uint16_t dialled_port = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 that <=> is compared with.
  friend auto operator<=>(const VirtualClient&, const VirtualClient&) = default;
};

struct ClientMessage {
  static constexpr size_t kMaxBytes = 1200;
  static constexpr size_t kMostClients = 148;  // Of IPv4. Only 59 of IPv6 fit.

  enum class Kind : uint8_t {
    kArrivals = 1,  // Clients that have just connected.
    kCensus = 2,    // One part of a list of all clients.
    kAsk = 3,       // A peer that knows nothing yet asks the holder for a census.
  };

  Kind kind = Kind::kArrivals;
  // Names a census, and the arrivals from its beginning until that of the next.
  uint32_t generation = 0;
  uint16_t part = 0;  // Less than `parts` in a census.
  uint16_t parts = 0;
  std::vector<VirtualClient> clients;

  friend bool operator==(const ClientMessage&, const ClientMessage&) = default;
};

// How many of the first `clients` fit in one message.
size_t ClientsThatFit(std::span<const VirtualClient> clients);

// The clients must fit. Those of IPv4 are written first.
std::string WriteClientMessage(const ClientMessage& message);
// Empty if the message is malformed, too long or of an unknown kind.
std::optional<ClientMessage> ReadClientMessage(std::string_view bytes);

}  // namespace apilb
