// What a Balancer tells and is told, by a Server's caller or over HTTP.
#include <algorithm>

#include "control/api/api_reply.h"
#include "control/api/metrics.h"
#include "control/base/result.h"
#include "control/base/version.h"
#include "control/runtime/balancer.h"

namespace apilb {
namespace {

constexpr Duration kLongestTurn = std::chrono::seconds(5);

std::chrono::milliseconds Elapsed(Time since, Time now) {
  return std::chrono::floor<std::chrono::milliseconds>(std::max(now - since, Duration::zero()));
}

HttpResponse CheckReply(const char* failure) {
  if (failure != nullptr) return ErrorReply(503, failure);
  return {.body = "ok", .content_type = "text/plain"};
}

const char* WhyNotReady(const ServerStatus& status) {
  if (status.stopping) return "apilb is stopping";
  return std::ranges::any_of(status.backends, &BackendStatus::usable) ? nullptr
                                                                      : "no backend is usable";
}

}  // namespace

absl::StatusOr<Change> Balancer::GiveOrder(Order order, const std::vector<BackendOrder>& targets) {
  APILB_ASSIGN_OR_RETURN(order.targets, ParseTargets(targets, options_.backend_port));
  std::unique_lock lock(mutex_);
  std::optional<absl::StatusOr<Change>> outcome;
  orders_.Add(
      std::move(order), [&outcome](const absl::StatusOr<Change>& change) { outcome = change; },
      Clock::now());
  Wake();
  turned_.wait(lock, [&outcome] { return outcome.has_value(); });
  return *std::move(outcome);
}

absl::StatusOr<uint32_t> Balancer::Rebalance(Duration over) {
  const std::lock_guard lock(mutex_);
  Wake();
  return registry_->Rebalance(over, Clock::now());
}

ServerStatus Balancer::Status() {
  const std::lock_guard lock(mutex_);
  return StatusAt(Clock::now());
}

std::vector<ConnectionStatus> Balancer::Connections() {
  const std::lock_guard lock(mutex_);
  return ConnectionsAt(Clock::now());
}

std::string Balancer::Metrics() {
  const std::lock_guard lock(mutex_);
  return MetricsAt(Clock::now());
}

bool Balancer::Live() const { return data_plane_->last_turn() + kLongestTurn > Clock::now(); }

void Balancer::Handle(const HttpRequest& request, Access access, HttpServer::Exchange exchange) {
  std::variant<ApiCall, HttpResponse> parsed = ParseRequest(request, access, options_.backend_port);
  ApiCall* call = std::get_if<ApiCall>(&parsed);
  if (call == nullptr) return exchange.Reply(std::get<HttpResponse>(std::move(parsed)));
  const Time now = Clock::now();
  if (call->kind == ApiCall::Kind::kOrder) {
    orders_.Add(
        std::move(call->order),
        [exchange](const absl::StatusOr<Change>& change) { exchange.Reply(ChangeReply(change)); },
        now);
    return Wake();
  }
  if (call->kind == ApiCall::Kind::kReload && reload_ && phase_ == Phase::kServing) {
    if (Descriptor client = exchange.Detach(); client.valid()) return reload_(std::move(client));
  }
  exchange.Reply(Answer(*call, now));
}

HttpResponse Balancer::Answer(const ApiCall& call, Time now) {
  switch (call.kind) {
    case ApiCall::Kind::kStatus:
      return StatusReply(StatusAt(now));
    case ApiCall::Kind::kBackends:
      if (call.order.targets.empty()) return BackendsReply(registry_->Status(now));
      return BackendsReply(registry_->StatusOf(call.order.targets.front().spec, now));
    case ApiCall::Kind::kConnections:
      return ConnectionsReply(ConnectionsAt(now));
    case ApiCall::Kind::kMetrics:
      return {.body = MetricsAt(now), .content_type = "text/plain; version=0.0.4; charset=utf-8"};
    case ApiCall::Kind::kLivez:
      return CheckReply(Live() ? nullptr : "a worker has stopped turning");
    case ApiCall::Kind::kReadyz:
      return CheckReply(WhyNotReady(StatusAt(now)));
    case ApiCall::Kind::kRebalance:
      Wake();
      return RebalanceReply(registry_->Rebalance(call.over, now));
    case ApiCall::Kind::kOrder:
    case ApiCall::Kind::kReload:
      break;
  }
  // Of these two, only a reload that cannot begin comes here.
  if (!reload_) return ErrorReply(501, "this apilb is part of another program, and cannot reload");
  return ErrorReply(503,
                    phase_ == Phase::kServing ? "out of file descriptors" : "apilb is stopping");
}

ServerStatus Balancer::StatusAt(Time now) {
  registry_->ForgetFinished(now);
  ServerStatus status{.version = std::string(Version()),
                      .engine = std::string(Name(data_plane_->engine())),
                      .workers = workers_,
                      .max_connections = max_connections_,
                      .admin_address = listeners_.AddressOf(Listeners::Role::kAdmin),
                      .stopping = phase_ != Phase::kServing,
                      .reloads = totals_.reloads,
                      .uptime = Elapsed(totals_.started_at, now),
                      .backends = registry_->Status(now)};
  for (const Frontend& frontend : frontends_) {
    FrontendStatus item{frontend.name(),
                        listeners_.AddressOf(Listeners::Role::kFrontend, frontend.name()),
                        frontend.connections(), frontend.totals().connections};
    if (!item.address.empty() || item.connections > 0) status.frontends.push_back(std::move(item));
  }
  return status;
}

std::vector<ConnectionStatus> Balancer::ConnectionsAt(Time now) {
  std::vector<ConnectionSummary> summaries = data_plane_->Connections();
  std::ranges::sort(summaries, {}, &ConnectionSummary::accepted_at);
  std::vector<ConnectionStatus> connections;
  connections.reserve(summaries.size());
  for (const ConnectionSummary& summary : summaries) {
    connections.push_back({summary.frontend->name(), summary.client.ToString(),
                           summary.backend ? summary.backend->ToString() : "",
                           Elapsed(summary.accepted_at, now), summary.bytes_to_backend,
                           summary.bytes_to_client});
  }
  return connections;
}

std::string Balancer::MetricsAt(Time now) {
  Readings readings{.status = StatusAt(now), .live = Live(), .totals = Totals()};
  if (state_file_) readings.state_saved = state_file_->progress().status.ok();
  for (const FrontendStatus& frontend : readings.status.frontends) {
    readings.frontends.push_back({frontend.name, FrontendNamed(frontend.name).totals()});
  }
  readings.backends = registry_->Snapshot().backends;
  return RenderMetrics(readings);
}

ProcessTotals Balancer::Totals() const {
  ProcessTotals totals = totals_;
  totals.dropped_log_lines += log_.dropped() + data_plane_->closed_dropped();
  return totals;
}

}  // namespace apilb
