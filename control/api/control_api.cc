#include "control/api/control_api.h"

#include <algorithm>
#include <iterator>

#include "control/api/api_reply.h"
#include "control/api/metrics.h"
#include "control/api/status_page.h"
#include "control/base/result.h"
#include "control/pools/pool_orders.h"
#include "control/pools/pool_status.h"

namespace apilb {
namespace {

// No route of the admin port takes a body. This much is read so that a mistaken request gets its
// 405.
constexpr size_t kMaxAdminBody = 64 << 10;

HttpResponse CheckReply(const char* failure) {
  if (failure != nullptr) return ErrorReply(503, failure);
  return {.body = "ok", .content_type = "text/plain"};
}

}  // namespace

absl::Status ControlApi::Serve(int listener, Access access) {
  if (listener < 0) return absl::OkStatus();
  APILB_ASSIGN_OR_RETURN(
      std::unique_ptr<HttpServer> server,
      HttpServer::Start(listener, access == Access::kAdmin ? kMaxAdminBody : kMaxRequestBody,
                        [this, access](const HttpRequest& request, HttpServer::Exchange exchange) {
                          Handle(request, access, exchange);
                        }));
  servers_.push_back(std::move(server));
  return absl::OkStatus();
}

Time ControlApi::Advance(Time now) {
  Time next = kNever;
  for (const auto& server : servers_) {
    server->Turn(now);
    next = std::min(next, server->NextTurn(now));
  }
  return next;
}

std::vector<int> ControlApi::sockets() const {
  std::vector<int> all;
  for (const auto& server : servers_) {
    std::ranges::copy(server->sockets(), std::back_inserter(all));
  }
  return all;
}

void ControlApi::set_accepting(bool accepting) {
  for (const auto& server : servers_) server->set_accepting(accepting);
}

bool ControlApi::busy() const { return std::ranges::any_of(servers_, &HttpServer::busy); }

void ControlApi::Handle(const HttpRequest& request, Access access, HttpServer::Exchange exchange) {
  std::variant<ApiCall, HttpResponse> parsed = ParseRequest(request, access);
  ApiCall* call = std::get_if<ApiCall>(&parsed);
  if (call == nullptr) return exchange.Reply(std::get<HttpResponse>(std::move(parsed)));
  const Time now = Clock::now();
  Pools& pools = hooks_.pools();
  const auto done = [exchange](const absl::StatusOr<Change>& change) {
    exchange.Reply(ChangeReply(change));
  };
  if (call->kind == ApiCall::Kind::kRemovePool)
    return OrderPoolRemoval(pools, call->pool, done, now);
  if (call->kind == ApiCall::Kind::kSetPool) {
    return OrderPool(
        pools,
        {call->pool, std::move(call->settings), std::move(call->backends), call->order.force}, done,
        now);
  }
  const absl::StatusOr<Pool*> pool = pools.Find(call->pool.empty() ? kDefaultPool : call->pool);
  if (!pool.ok()) return exchange.Reply(ErrorReply(pool.status()));
  // The caller is about to move the virtual IP, after which not even a reset can reach the clients,
  // so a stop under way closes their connections now. The admin port has no authentication, so only
  // a checker on this machine may shorten a stop.
  if (call->moves_address && exchange.IsFromThisHost()) hooks_.cut_stop_short(now);
  if (call->kind == ApiCall::Kind::kReload) return Reload(exchange);
  if (call->kind != ApiCall::Kind::kOrder)
    return exchange.Reply(Answer(*call, access, **pool, now));
  OrderBackends(pools, (*pool)->name(), std::move(call->order),
                call->backends.value_or(std::vector<BackendOrder>()), done, now);
}

HttpResponse ControlApi::Answer(const ApiCall& call, Access access, Pool& pool, Time now) {
  switch (call.kind) {
    case ApiCall::Kind::kBackends: {
      if (!call.backends) return BackendsReply(pool.registry().Status(now));
      const auto targets = ParseTargets(*call.backends, pool.options().backend_port);
      if (!targets.ok()) return ErrorReply(targets.status());
      return BackendsReply(pool.registry().StatusOf(targets->front().spec, now));
    }
    case ApiCall::Kind::kPools:
      return PoolsReply(call.pool.empty() ? DescribePools(hooks_.pools())
                                          : std::vector{DescribePool(pool)});
    case ApiCall::Kind::kConnections:
      return ConnectionsReply(hooks_.connections(call.filter, now));
    case ApiCall::Kind::kClients:
      return ClientsReply(hooks_.clients(call.filter, now));
    case ApiCall::Kind::kCloseClient:
      return CountReply("closed", hooks_.close(call.filter));
    case ApiCall::Kind::kReleaseVirtualIp:
      return ReleaseReply(hooks_.release_virtual_ip());
    case ApiCall::Kind::kPage:
      return {
          .body = RenderStatusPage(hooks_.read({.pool = call.pool, .names_clients = false}, now)),
          .content_type = "text/html; charset=utf-8"};
    case ApiCall::Kind::kMetrics:
      return {.body = RenderMetrics(hooks_.read(
                  {.pool = call.pool, .every_backend = true, .names_clients = false}, now)),
              .content_type = "text/plain; version=0.0.4; charset=utf-8"};
    case ApiCall::Kind::kLivez:
      return CheckReply(hooks_.why_not_live(now));
    case ApiCall::Kind::kReadyz: {
      if (hooks_.stopping()) return CheckReply("apilb is stopping");
      return CheckReply(call.pool.empty() ? hooks_.why_not_ready() : pool.why_not_ready());
    }
    case ApiCall::Kind::kRebalance:
      return CountReply("closing", pool.Rebalance(call.over,
                                                  call.fail_back ? RebalanceScope::kFailBack
                                                                 : RebalanceScope::kBestPriority,
                                                  now));
    default:
      return StatusReply(
          hooks_.read({.pool = call.pool, .names_clients = access == Access::kControl}, now)
              .Status());
  }
}

void ControlApi::Reload(HttpServer::Exchange exchange) {
  if (!hooks_.reload) {
    return exchange.Reply(
        ErrorReply(501, "this apilb is part of another program, and cannot reload"));
  }
  if (hooks_.stopping()) return exchange.Reply(ErrorReply(503, "apilb is stopping"));
  Descriptor client = exchange.Detach();
  if (!client.valid()) return exchange.Reply(ErrorReply(503, "out of file descriptors"));
  hooks_.reload(std::move(client));
}

}  // namespace apilb
