// Why connections end and why attempts are given up. The names appear in metrics and logs.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace apilb {

enum class CloseReason : uint8_t {
  kFinished,        // Both sides sent FIN.
  kClientReset,     // The client reset the connection, or keepalive found it dead.
  kBackendReset,    // The backend reset the connection, or keepalive found it dead.
  kHalfClosed,      // The client neither sent nor closed after the backend's FIN.
  kNoBackend,       // There was no active backend, or each one failed.
  kConnectTimeout,  // No backend accepted within --connect-timeout.
  kMaxConnections,  // Shed at --max-connections.
  kNoDescriptors,   // Shed for lack of descriptors or kernel memory.
  kIdleTimeout,     // --idle-timeout.
  kEvicted,         // The backend is unreachable.
  // Probes found that the backend had lacked etcd for --evict-unready-after. It still answers but
  // cannot serve, so the control thread closes its clients gradually, and they reconnect elsewhere.
  kMovedOff,
  kDrained,       // The deadline of a drain, as in `apilbctl drain --deadline`.
  kRemoved,       // `apilbctl remove --close`, or the backend's address moved to this host.
  kRebalanced,    // `apilbctl rebalance`, or --auto-rebalance.
  kShutdown,      // apilb stopped.
  kAddressMoved,  // The virtual IP that the client had dialled went to another machine.
  kNoPorts,       // Shed for lack of a local port toward any backend.
  kDisplaced,     // A full frontend needed the place of this silent client; see SilentClients.
  kClosed,        // `apilbctl close`.
  // Only pools and routes bring about these three.
  kUnmatched,     // No pool has the server name that the client asked for.
  kHelloTimeout,  // --hello-timeout.
  kPoolFull,      // Shed at its pool's limit or share.
  // Only rules about clients bring about the rest.
  kNotAllowed,    // --allow.
  kClientLimit,   // --max-connections-per-client.
  kProxyInvalid,  // A proxy sent something other than a PROXY header.
  kProxyTooLong,  // A PROXY header was over the size limit.
  kProxyTimeout,  // A PROXY header did not come within --hello-timeout.
};

inline constexpr auto kCloseReasonNames = std::to_array<std::string_view>(
    {"finished",        "client_reset",    "backend_reset",  "half_closed",  "no_backend",
     "connect_timeout", "max_connections", "no_descriptors", "idle_timeout", "evicted",
     "moved_off",       "drained",         "removed",        "rebalanced",   "shutdown",
     "address_moved",   "no_ports",        "displaced",      "closed",       "unmatched",
     "hello_timeout",   "pool_full",       "not_allowed",    "client_limit", "proxy_invalid",
     "proxy_too_long",  "proxy_timeout"});
static_assert(kCloseReasonNames.size() == static_cast<size_t>(CloseReason::kProxyTimeout) + 1);

// The reasons for which the client itself is at fault. For the log, a frontend keeps the address of
// one client for each.
inline constexpr auto kRefusals = std::to_array<CloseReason>(
    {CloseReason::kDisplaced, CloseReason::kNotAllowed, CloseReason::kClientLimit,
     CloseReason::kProxyInvalid, CloseReason::kProxyTooLong, CloseReason::kProxyTimeout});

// Whether the client's socket is closed with a FIN. For every other reason it is reset.
constexpr bool IsOrderly(CloseReason reason) {
  return reason == CloseReason::kFinished || reason == CloseReason::kHalfClosed;
}

constexpr const auto& NamesOf(CloseReason /*any*/) { return kCloseReasonNames; }
constexpr std::string_view Name(CloseReason reason) {
  return kCloseReasonNames[static_cast<size_t>(reason)];
}

// Why a new connection looked beyond a backend.
enum class FailoverReason : uint8_t {
  kConnectFailed,  // Refused, or no route.
  kConnectSlow,    // The connect was slow, so another backend was tried beside it.
  kClosedEarly,    // The backend closed before its first byte.
  kSilent,         // The backend did not answer the ClientHello in time.
  kAlert,          // The backend rejected a ClientHello that another backend accepted.
};

inline constexpr auto kFailoverReasonNames = std::to_array<std::string_view>(
    {"connect_failed", "connect_slow", "closed_early", "silent", "alert"});
static_assert(kFailoverReasonNames.size() == static_cast<size_t>(FailoverReason::kAlert) + 1);

constexpr const auto& NamesOf(FailoverReason /*any*/) { return kFailoverReasonNames; }
constexpr std::string_view Name(FailoverReason reason) {
  return kFailoverReasonNames[static_cast<size_t>(reason)];
}

}  // namespace apilb
