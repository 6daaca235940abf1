// The order of the fields in version 1 of the handover, for its writer and its reader alike.
// Running processes send exactly this, so a change is a new version, and this one stays readable.
#pragma once

#include "control/handover/handover.h"

namespace apilb {

void ListFields(auto& fields, Handover& x) {
  fields(x.arguments, x.replies, x.queued, x.totals, x.listeners, x.frontends, x.registry,
         x.connections);
}

void ListFields(auto& fields, ProcessTotals& x) {
  fields(x.started_at, x.reloads, x.failed_reloads, x.dropped_log_lines);
}

void ListFields(auto& fields, ListenerRecord& x) { fields(x.role, x.name, x.requested, x.socket); }

void ListFields(auto& fields, FrontendSnapshot& x) {
  fields(x.name, x.totals.connections, x.totals.bytes_to_backend, x.totals.bytes_to_client,
         x.totals.closes);
}

void ListFields(auto& fields, RegistrySnapshot& x) {
  fields(x.saved, x.answers, x.ever_admitted, x.backends);
}

void ListFields(auto& fields, BackendSnapshot& x) {
  fields(x.address, x.listing, x.health, x.eviction, x.closing, x.totals, x.probes, x.last_heard);
}

void ListFields(auto& fields, Listing& x) {
  fields(x.name, x.source, x.intent, x.share.weight, x.share.priority);
}

void ListFields(auto& fields, Health::Snapshot& x) {
  fields(x.state, x.reason, x.since, x.probed_at, x.recovered_at, x.passes, x.failures,
         x.etcd_failed, x.silence);
}

void ListFields(auto& fields, Eviction::Snapshot& x) { fields(x.alternative_since, x.alone_since); }

void ListFields(auto& fields, ClosingPlan& x) {
  fields(x.evict, x.remove, x.drain, x.move_off, x.rebalance);
}

void ListFields(auto& fields, CloseSchedule& x) {
  fields(x.start, x.end, x.initial, x.keep, x.closed);
}

void ListFields(auto& fields, BackendTotals& x) {
  fields(x.connections, x.attempts, x.bytes_to_backend, x.bytes_to_client, x.failovers,
         x.connect_latency, x.connect_latency_sum);
}

void ListFields(auto& fields, ProbeTotals& x) {
  fields(x.health_changes, x.latency, x.latency_sum);
}

void ListFields(auto& fields, HandedConnection& x) {
  fields(x.frontend, x.backend, x.attempt_backends, x.record);
}

void ListFields(auto& fields, ConnectionRecord& x) {
  fields(x.client_socket, x.accepted_at, x.active_at, x.to_backend, x.to_client, x.backend_socket,
         x.keeps_alive, x.attempts, x.tried, x.partial_exposed);
}

void ListFields(auto& fields, FlowRecord& x) {
  fields(x.unsent, x.delivered, x.source_ended, x.source_failed, x.fin_sent);
}

void ListFields(auto& fields, AttemptRecord& x) {
  fields(x.socket, x.rank, x.connected, x.sent, x.since);
}

}  // namespace apilb
