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
  std::optional<Address> backend;  // Empty if no attempt was under way.
  Time accepted_at;
  uint64_t bytes_to_backend = 0;
  uint64_t bytes_to_client = 0;
  const SharedPool* pool = nullptr;  // Null if the client had not been admitted.
  int client_socket = -1;  // It is sure to be open only while DataPlane::CloseClients chooses.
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
  uint32_t sent = 0;  // How many of the client's bytes the backend has been given.
  Time since;         // When the attempt began to connect, or was last given bytes.
  std::string alert;  // All that the backend has sent, if it has rejected the ClientHello.
  // The socket has reported a reset. Such an attempt is kept only if it has an alert.
  bool failed = false;

  friend bool operator==(const AttemptRecord&, const AttemptRecord&) = default;
};

// Where a client's address comes from.
enum class ClientOrigin : uint8_t {
  kSocket,
  kAwaitsHeader,  // The peer is a proxy. Its own address is used until its header comes.
  kHeader,
  kProxyItself,  // The PROXY header said LOCAL, as for the proxy's own health check.
};
inline constexpr auto kClientOriginNames =
    std::to_array<std::string_view>({"socket", "awaits_header", "header", "proxy_itself"});
constexpr const auto& NamesOf(ClientOrigin /*any*/) { return kClientOriginNames; }

// The whole state of a connection, in which a reload passes it to the next process. Whoever holds
// the record owns its sockets. The connection was relaying if `backend` is set, dialling if only
// `pool` is, and otherwise being admitted.
struct ConnectionRecord {
  Frontend* frontend = nullptr;
  int client_socket = -1;
  Time accepted_at;
  Time active_at;  // When a byte last moved.
  FlowRecord to_backend;
  FlowRecord to_client;

  // These three are set only for a relaying connection.
  Backend* backend = nullptr;
  int backend_socket = -1;
  bool keeps_alive = false;  // Keepalive is known to be on for that socket. False is always safe.

  // These three are set only for a dialling connection. Until a connection relays, all that its
  // client has sent is in `to_backend.unsent`.
  std::vector<AttemptRecord> attempts;
  std::vector<Address> tried;    // Backends whose attempts have ended.
  bool partial_exposed = false;  // Some backend was given bytes not yet known to be a ClientHello.

  Time behind_until = kLongAgo;   // See RelayObserver::ClientIsBehind.
  SharedPool* pool = nullptr;     // Null during admission.
  std::optional<Time> routed_at;  // When the dial began, if that was later than `accepted_at`.

  // These are set only behind a proxy, and `destination` only until the connection relays.
  std::optional<ClientOrigin> origin;
  std::optional<Address> client;
  std::optional<Address> destination;

  std::optional<bool> holds_last_place;  // True or unset; see last_places.h.

  friend bool operator==(const ConnectionRecord&, const ConnectionRecord&) = default;
};

// Counts every record in the connections() of its pool and its backends. Each Connection that is
// made from a record takes these counts over as leases. Call this before any record is adopted, or
// a connection that is still dialling could take a place that belongs to a record not yet adopted.
//
// Every dialling record is also counted among its pool's silent clients, because its bytes have not
// been examined yet. The Dial gives that count back in its first Advance if the client has spoken.
// The frontend and the worker's load are not counted here, but when a worker adopts the record.
void HoldBackends(const std::vector<ConnectionRecord>& records);

}  // namespace apilb
