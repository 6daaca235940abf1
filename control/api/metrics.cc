#include "control/api/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <limits>
#include <map>
#include <span>

#include "control/base/warnings.h"

namespace apilb {
namespace {

// With more backends than this, their histograms are left out. Those are a third of all series.
constexpr size_t kMostBackendsWithHistograms = 256;

double MetricSeconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

// Gathers series under their families, in the order first seen.
class Exposition {
 public:
  // The labels that the following series share. An empty `pool` adds none.
  void SetSubject(const char* label, const std::string& value, const std::string& pool = "") {
    subject_ = {{label, value}};
    if (!pool.empty()) subject_.push_back({"pool", pool});
  }

  void AddToSubject(const char* label, const std::string& value) {
    subject_.push_back({label, value});
  }

  using Labels = std::initializer_list<std::pair<const char*, std::string_view>>;

  void Gauge(const char* name, const char* help, double value, Labels labels = {}) {
    Series(name, help, prometheus::MetricType::Gauge, labels).gauge.value = value;
  }

  void Counter(const char* name, const char* help, double value, Labels labels = {}) {
    Series(name, help, prometheus::MetricType::Counter, labels).counter.value = value;
  }

  void Histogram(const char* name, const char* help,
                 std::span<const std::chrono::microseconds> bounds,
                 std::span<const uint64_t> counts, Duration sum) {
    auto& histogram = Series(name, help, prometheus::MetricType::Histogram, {}).histogram;
    histogram.sample_sum = MetricSeconds(sum);
    for (size_t i = 0; i < counts.size(); ++i) {
      histogram.sample_count += counts[i];
      histogram.bucket.push_back(
          {histogram.sample_count,
           i < bounds.size() ? MetricSeconds(bounds[i]) : std::numeric_limits<double>::infinity()});
    }
  }

  std::string Text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  prometheus::ClientMetric& Series(const char* name, const char* help, prometheus::MetricType type,
                                   Labels labels) {
    const auto [index, is_new] = index_of_.try_emplace(name, families_.size());
    if (is_new) families_.push_back({name, help, type});
    prometheus::ClientMetric& series = families_[index->second].metric.emplace_back();
    series.label = subject_;
    for (const auto& [label, value] : labels) series.label.push_back({label, std::string(value)});
    return series;
  }

  std::vector<prometheus::ClientMetric::Label> subject_;
  std::vector<prometheus::MetricFamily> families_;
  std::map<std::string_view, size_t> index_of_;
};

void ExposeProcess(const Readings& readings, Exposition& out) {
  const ServerStatus& status = readings.process;
  const Counts<ProcessEvent>& events = readings.totals.events;
  out.Gauge("apilb_build_info", "The release and the engine in use.", 1,
            {{"version", status.version}, {"engine", status.engine}});
  out.Gauge("apilb_uptime_seconds", "Time since the start, across reloads.",
            MetricSeconds(status.uptime));
  out.Gauge("apilb_workers", "Worker threads.", status.workers);
  out.Gauge("apilb_live", "Whether /livez passes.", readings.why_not_live == nullptr);
  out.Gauge("apilb_ready", "Whether /readyz passes.", readings.ready && !status.stopping);
  out.Gauge("apilb_usable_backends", "Active backends that are not known to be down.",
            std::ranges::count_if(readings.backends, [&](const BackendRow& row) {
              return row.status.usable && row.status.same_as.empty() && !row.is_extra_port &&
                     row.pool == readings.pool;
            }));
  out.Gauge("apilb_max_connections", "The connection limit in force.", status.max_connections);
  out.Counter("apilb_reloads_total", "Reloads.", events[ProcessEvent::kReload], {{"result", "ok"}});
  out.Counter("apilb_reloads_total", "", events[ProcessEvent::kFailedReload],
              {{"result", "failed"}});
  out.Counter("apilb_log_dropped_lines_total", "Log lines lost to a slow reader.",
              events[ProcessEvent::kDroppedLogLine]);
  std::map<std::pair<std::string_view, std::string_view>, int> warnings;
  for (const Warning& warning : status.warnings) ++warnings[{warning.pool, warning.kind}];
  for (const std::string_view kind : kWarningKindNames) {
    if (kind == kWarningKindNames[static_cast<size_t>(WarningKind::kNameNotRouted)]) continue;
    out.Gauge("apilb_warnings", "Warnings in the status.", warnings[{"", kind}], {{"kind", kind}});
  }
  for (const auto& [key, count] : warnings) {
    if (key.first.empty()) continue;
    out.Gauge("apilb_warnings", "", count, {{"kind", key.second}, {"pool", key.first}});
  }
  if (!status.pools.empty())
    out.Gauge("apilb_pools", "Pools, with the default one.", readings.pools);
  if (readings.state_saved) {
    out.Gauge("apilb_state_file_saved", "Whether the last write of the state file worked.",
              *readings.state_saved);
  }
}

template <typename Totals>
void ExposeBytes(const char* name, const Totals& totals, Exposition& out) {
  out.Counter(name, "Bytes delivered.", totals.bytes_to_backend, {{"direction", "to_backend"}});
  out.Counter(name, "", totals.bytes_to_client, {{"direction", "to_client"}});
}

void ExposeVirtualIp(const VirtualIpStatus& status, Exposition& out) {
  for (const std::string& address : status.addresses) {
    out.SetSubject("address", address);
    for (const std::string_view state : {"holding", "standby", "blocked"}) {
      out.Gauge("apilb_virtual_ip_state", "1 for this instance's state.", status.state == state,
                {{"state", state}});
    }
    out.Gauge("apilb_virtual_ip_peers", "Other instances that are heard and admitted.",
              std::ranges::count_if(status.peers, &PeerStatus::admitted));
    out.Counter("apilb_virtual_ip_takeovers_total", "Times that this instance took the address.",
                status.takeovers);
  }
}

void ExposePool(const PoolStatus& pool, Exposition& out) {
  out.SetSubject("pool", pool.name);
  out.Gauge("apilb_pool_connections", "Open connections.", pool.connections);
  out.Counter("apilb_pool_connections_total", "Clients admitted.", pool.connections_total);
  out.Counter("apilb_pool_shed_total", "Clients reset at its limit or share.", pool.shed_total);
  if (pool.source == "removed") return;
  out.Gauge("apilb_pool_backends", "Active backends.", pool.backends);
  out.Gauge("apilb_pool_usable_backends", "Those that are not known to be down.", pool.usable);
}

void ExposeFrontend(const FrontendRow& frontend, bool has_pools, Exposition& out) {
  const auto& [status, totals, limit, has_rules] = frontend;
  out.SetSubject("frontend", status.name, status.pool);
  out.Gauge("apilb_frontend_connections", "Open connections.", status.connections);
  out.Counter("apilb_frontend_connections_total", "Clients admitted.",
              totals.events[FrontendEvent::kAdmit]);
  ExposeBytes("apilb_frontend_bytes_total", totals, out);
  for (size_t i = 0; i < kCloseReasonNames.size(); ++i) {
    const auto reason = static_cast<CloseReason>(i);
    const bool possible = reason < CloseReason::kUnmatched || has_pools ||
                          (has_rules && reason >= CloseReason::kNotAllowed);
    if (!possible && totals.closes[reason] == 0) continue;
    out.Counter("apilb_frontend_closes_total", "Connections ended or shed.",
                totals.closes.values[i], {{"reason", kCloseReasonNames[i]}});
  }
}

void ExposeStates(const BackendStatus& status, Exposition& out) {
  for (const std::string_view state : kHealthStateNames) {
    out.Gauge("apilb_backend_health", "1 for the state that probes found.", status.health == state,
              {{"state", state}});
  }
  for (const std::string_view intent : kIntentNames) {
    out.Gauge("apilb_backend_intent", "1 for what the operator wants.", status.intent == intent,
              {{"intent", intent}});
  }
  out.Gauge("apilb_backend_suspect", "Whether it fails clients although its probes pass.",
            !status.suspect.empty());
  out.Gauge("apilb_backend_connections", "Open connections and attempts.", status.connections);
}

void ExposeBackendTotals(const BackendRow& backend, Exposition& out) {
  const BackendTotals& totals = backend.totals;
  out.Counter("apilb_backend_connections_total", "Connections committed to it.",
              totals.events[BackendEvent::kCommit]);
  out.Counter("apilb_backend_attempts_total", "Connects begun for clients.",
              totals.events[BackendEvent::kAttempt]);
  out.Counter("apilb_backend_out_of_ports_total",
              "Attempts that found the shared local ports used up.",
              totals.events[BackendEvent::kOutOfPorts]);
  ExposeBytes("apilb_backend_bytes_total", totals, out);
  for (size_t i = 0; i < kFailoverReasonNames.size(); ++i) {
    out.Counter("apilb_backend_failovers_total", "New connections that looked beyond it.",
                totals.failovers.values[i], {{"reason", kFailoverReasonNames[i]}});
  }
  for (size_t i = 0; i < kFateNames.size(); ++i) {
    out.Counter("apilb_backend_handshakes_total", "Clients' TLS handshakes.",
                backend.fates.values[i], {{"result", kFateNames[i]}});
  }
  out.Gauge("apilb_backend_certificate_expiry_timestamp_seconds",
            "When its certificate expires. 0 until a probe has seen one.",
            backend.certificate_expiry);
  out.Counter("apilb_backend_health_changes_total", "Changes of health.",
              backend.probes.events[ProbeEvent::kHealthChange]);
}

void ExposeDurations(const BackendRow& backend, Exposition& out) {
  const BackendTotals& totals = backend.totals;
  out.Histogram("apilb_backend_connect_duration_seconds", "Time to connect for a client.",
                kConnectLatencyBounds, totals.connect_latency, totals.connect_latency_sum);
  out.Histogram("apilb_backend_probe_duration_seconds", "Time to answer a probe.",
                kProbeLatencyBounds, backend.probes.latency, backend.probes.latency_sum);
}

}  // namespace

std::string RenderMetrics(const Readings& readings) {
  Exposition out;
  ExposeProcess(readings, out);
  if (readings.process.virtual_ip) ExposeVirtualIp(*readings.process.virtual_ip, out);
  const std::vector<PoolStatus>& pools = readings.process.pools;
  for (const PoolStatus& pool : pools) ExposePool(pool, out);
  for (const auto& [use, pool, expiry] : readings.credentials) {
    out.SetSubject("use", use, pool);
    out.Gauge("apilb_credential_expiry_timestamp_seconds",
              "When one of apilb's own certificates expires.",
              absl::ToUnixSeconds(expiry.expires_at), {{"credential", expiry.credential}});
  }
  for (const FrontendRow& frontend : readings.frontends) {
    ExposeFrontend(frontend, readings.routes || !pools.empty(), out);
  }
  for (const BackendRow& backend : readings.backends) {
    const BackendStatus& status = backend.status;
    if (status.intent == Name(Intent::kRemoved) && status.connections == 0) continue;
    out.SetSubject("backend", status.address, backend.pool);
    if (backend.is_extra_port) {
      out.AddToSubject("extra_port", status.address.substr(status.address.rfind(':') + 1));
    }
    ExposeStates(status, out);
    if (!backend.resolved) continue;
    ExposeBackendTotals(backend, out);
    if (backend.pool == readings.pool || readings.backends.size() <= kMostBackendsWithHistograms) {
      ExposeDurations(backend, out);
    }
  }
  return out.Text();
}

}  // namespace apilb
