// Turns an HTTP request into what it asks for. docs/control-api.md lists the routes.
#pragma once

#include <cstdint>
#include <variant>

#include "control/api/http_message.h"
#include "control/backends/order.h"

namespace apilb {

inline constexpr size_t kMaxRequestBody = 1 << 20;

// The admin port has only routes that change nothing and name no client.
enum class Access : uint8_t { kControl, kAdmin };

struct ApiCall {
  enum class Kind : uint8_t {
    kStatus,
    kBackends,
    kConnections,
    kMetrics,
    kLivez,
    kReadyz,
    kOrder,
    kRebalance,
    kReload,
  };

  Kind kind = Kind::kStatus;
  Order order;                               // For kOrder. kBackends may have a target.
  Duration over = std::chrono::seconds(60);  // For kRebalance.
  bool fail_back = false;                    // Likewise.
};

// Gives the call, or the reply that refuses the request.
std::variant<ApiCall, HttpResponse> ParseRequest(const HttpRequest& request, Access access,
                                                 uint16_t default_port);

}  // namespace apilb
