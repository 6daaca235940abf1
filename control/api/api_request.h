// Turns an HTTP request into what it asks for. docs/control-api.md lists the routes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "control/api/http_message.h"
#include "control/config/settings.h"
#include "control/state/order.h"
#include "control/status.h"

namespace apilb {

inline constexpr size_t kMaxRequestBody = 1 << 20;

// The admin port has only routes that change nothing and name no client.
enum class Access : uint8_t { kControl, kAdmin };

struct ApiCall {
  enum class Kind : uint8_t {
    kStatus,
    kBackends,
    kPage,
    kConnections,
    kClients,
    kCloseClient,
    kMetrics,
    kLivez,
    kReadyz,
    kOrder,
    kRebalance,
    kReload,
    kPools,
    kSetPool,
    kRemovePool,
  };

  Kind kind = Kind::kStatus;
  std::string pool;  // Empty if the request names none.
  Order order;       // For kOrder, without its targets. kSetPool takes `force`.
  std::optional<std::vector<BackendOrder>> backends;  // For those two. kBackends may have one.
  Settings settings;                                  // For kSetPool.
  ConnectionFilter filter;                            // For kConnections and the two after it.
  Duration over = std::chrono::seconds(60);           // For kRebalance.
  bool fail_back = false;                             // Likewise.
  bool moves_address = false;  // For kReadyz: the caller takes the address away if this fails.
};

// Gives the call, or the reply that refuses the request.
std::variant<ApiCall, HttpResponse> ParseRequest(const HttpRequest& request, Access access);

}  // namespace apilb
