#include "control/api/control_api.h"

#include <algorithm>

#include "control/api/api_reply.h"
#include "control/api/metrics.h"
#include "control/base/result.h"

namespace apilb {
namespace {

// Enough for a mistaken request to be told 405.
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
    all.insert(all.end(), {server->events_socket(), server->listener_socket()});
  }
  return all;
}

void ControlApi::set_accepting(bool accepting) {
  for (const auto& server : servers_) server->set_accepting(accepting);
}

bool ControlApi::busy() const { return std::ranges::any_of(servers_, &HttpServer::busy); }

void ControlApi::Handle(const HttpRequest& request, Access access, HttpServer::Exchange exchange) {
  Pool& pool = *pools_.at(kDefaultPool);
  std::variant<ApiCall, HttpResponse> parsed =
      ParseRequest(request, access, pool.options().backend_port);
  ApiCall* call = std::get_if<ApiCall>(&parsed);
  if (call == nullptr) return exchange.Reply(std::get<HttpResponse>(std::move(parsed)));
  const Time now = Clock::now();
  switch (call->kind) {
    case ApiCall::Kind::kStatus:
      return exchange.Reply(StatusReply(hooks_.read(now).Status()));
    case ApiCall::Kind::kBackends:
      return exchange.Reply(
          BackendsReply(call->order.targets.empty()
                            ? pool.registry().Status(now)
                            : pool.registry().StatusOf(call->order.targets.front().spec, now)));
    case ApiCall::Kind::kConnections:
      return exchange.Reply(ConnectionsReply(hooks_.connections(now)));
    case ApiCall::Kind::kMetrics:
      return exchange.Reply({.body = RenderMetrics(hooks_.read(now)),
                             .content_type = "text/plain; version=0.0.4; charset=utf-8"});
    case ApiCall::Kind::kLivez:
      return exchange.Reply(CheckReply(hooks_.read(now).why_not_live));
    case ApiCall::Kind::kReadyz:
      return exchange.Reply(CheckReply(hooks_.read(now).why_not_ready()));
    case ApiCall::Kind::kRebalance:
      return exchange.Reply(RebalanceReply(pool.Rebalance(
          call->over, call->fail_back ? RebalanceScope::kFailBack : RebalanceScope::kBestPriority,
          now)));
    case ApiCall::Kind::kOrder:
      return pool.Give(
          std::move(call->order),
          [exchange](const absl::StatusOr<Change>& change) { exchange.Reply(ChangeReply(change)); },
          now);
    case ApiCall::Kind::kReload:
      return Reload(exchange, now);
  }
}

void ControlApi::Reload(HttpServer::Exchange exchange, Time now) {
  if (!hooks_.reload) {
    return exchange.Reply(
        ErrorReply(501, "this apilb is part of another program, and cannot reload"));
  }
  if (hooks_.read(now).process.stopping)
    return exchange.Reply(ErrorReply(503, "apilb is stopping"));
  Descriptor client = exchange.Detach();
  if (!client.valid()) return exchange.Reply(ErrorReply(503, "out of file descriptors"));
  hooks_.reload(std::move(client));
}

}  // namespace apilb
