// Connections as plain values: for listing, for the log, and for moving between data planes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "dataplane/shared/backend.h"
#include "dataplane/shared/frontend.h"
#include "dataplane/shared/reasons.h"

namespace apilb {

struct ConnectionSummary {
  const Frontend* frontend = nullptr;
  Address client;
  std::optional<Address> backend;  // Empty if it had no attempt under way.
  Time accepted_at;
  uint64_t bytes_to_backend = 0;
  uint64_t bytes_to_client = 0;
  const SharedPool* pool = nullptr;  // Null if it had none yet.
};

struct ClosedConnection {
  ConnectionSummary summary;
  Time closed_at;
  CloseReason reason = CloseReason::kFinished;
};

// One direction of a connection.
struct FlowRecord {
  std::string unsent;          // Read from the source and not yet taken by the sink.
  uint64_t delivered = 0;      // Bytes that the sink has taken.
  bool source_ended = false;   // Nothing more can be read.
  bool source_failed = false;  // The source socket has reported a reset or a timeout.
  bool fin_sent = false;

  friend bool operator==(const FlowRecord&, const FlowRecord&) = default;
};

// One try at a backend by a connection that has not yet committed to any.
struct AttemptRecord {
  Backend* backend = nullptr;
  int socket = -1;
  int rank = 1;
  bool connected = false;
  uint32_t sent = 0;    // How much of the client's first bytes it has been given.
  Time since;           // When it began to connect, or was last given bytes.
  std::string alert;    // If it has rejected the ClientHello, all that it has sent.
  bool failed = false;  // Only one that has is kept after its socket has reported a reset.

  friend bool operator==(const AttemptRecord&, const AttemptRecord&) = default;
};

// Where a client's address comes from.
enum class ClientOrigin : uint8_t {
  kSocket,
  kAwaitsHeader,  // The peer is a proxy, whose own address stands in so far.
  kHeader,
  kProxyItself,  // Its header said LOCAL.
};
inline constexpr auto kClientOriginNames =
    std::to_array<std::string_view>({"socket", "awaits_header", "header", "proxy_itself"});
constexpr const auto& NamesOf(ClientOrigin /*any*/) { return kClientOriginNames; }

// Everything about a connection. Whoever holds the record owns its sockets.
struct ConnectionRecord {
  Frontend* frontend = nullptr;
  int client_socket = -1;
  Time accepted_at;
  Time active_at;  // When a byte last moved.
  FlowRecord to_backend;
  FlowRecord to_client;

  // Once it has committed to a backend.
  Backend* backend = nullptr;
  int backend_socket = -1;
  bool keeps_alive = false;  // Keepalive is known to be on for that socket. False is always safe.

  // Before that. All that the client has sent is then in `to_backend.unsent`.
  std::vector<AttemptRecord> attempts;
  std::vector<Address> tried;    // Backends whose attempts have ended.
  bool partial_exposed = false;  // Some backend was given bytes not yet known to be a ClientHello.

  Time behind_until = kLongAgo;   // See Connection::behind.
  SharedPool* pool = nullptr;     // Null if it has none yet.
  std::optional<Time> routed_at;  // If it is dialling, and did not enter its pool at once.

  // These are set only behind a proxy, and the last only while it is dialling.
  std::optional<ClientOrigin> origin;
  std::optional<Address> client;
  std::optional<Address> destination;

  std::optional<bool> holds_last_place;  // Set only if it does; see last_places.h.

  friend bool operator==(const ConnectionRecord&, const ConnectionRecord&) = default;
};

// Counts them all in their pools' and backends' connections(), and for now those that dial as
// silent. It comes before any of them is adopted, or one that is still dialling would find room
// where there is none.
void HoldBackends(const std::vector<ConnectionRecord>& records);

}  // namespace apilb
