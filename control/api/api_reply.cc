#include "control/api/api_reply.h"

#include <microhttpd.h>
#include <sys/socket.h>

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"

namespace apilb {
namespace {

double ReplySeconds(std::chrono::milliseconds duration) {
  return std::chrono::duration<double>(duration).count();
}

// As ASCII, and with bad UTF-8 replaced, since a reason may quote a backend.
std::string ReplyText(const nlohmann::json& json) {
  return json.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

HttpResponse JsonReply(const nlohmann::json& json) { return {.body = ReplyText(json) + "\n"}; }

nlohmann::json BackendsJson(const std::vector<BackendStatus>& backends) {
  nlohmann::json list = nlohmann::json::array();
  for (const BackendStatus& backend : backends) {
    list.push_back({{"address", backend.address},
                    {"name", backend.name},
                    {"health", backend.health},
                    {"reason", backend.reason},
                    {"intent", backend.intent},
                    {"source", backend.source},
                    {"weight", backend.weight},
                    {"priority", backend.priority},
                    {"usable", backend.usable},
                    {"connections", backend.connections},
                    {"connections_total", backend.connections_total},
                    {"closing", backend.closing},
                    {"health_age_seconds", ReplySeconds(backend.health_age)}});
    if (backend.drain_left) list.back()["drain_seconds_left"] = ReplySeconds(*backend.drain_left);
  }
  return list;
}

}  // namespace

HttpResponse ErrorReply(int status, std::string_view message) {
  HttpResponse reply = JsonReply({{"error", message}});
  reply.status = status;
  return reply;
}

HttpResponse ErrorReply(const absl::Status& error) {
  const int status = absl::IsInvalidArgument(error)      ? 400
                     : absl::IsNotFound(error)           ? 404
                     : absl::IsFailedPrecondition(error) ? 409
                                                         : 503;
  return ErrorReply(status, std::string(error.message()));
}

HttpResponse StatusReply(const ServerStatus& status) {
  nlohmann::json frontends = nlohmann::json::array();
  for (const FrontendStatus& frontend : status.frontends) {
    frontends.push_back({{"name", frontend.name},
                         {"address", frontend.address},
                         {"connections", frontend.connections},
                         {"connections_total", frontend.connections_total}});
  }
  return JsonReply({{"version", status.version},
                    {"engine", status.engine},
                    {"workers", status.workers},
                    {"max_connections", status.max_connections},
                    {"admin_address", status.admin_address},
                    {"stopping", status.stopping},
                    {"reloads", status.reloads},
                    {"uptime_seconds", ReplySeconds(status.uptime)},
                    {"frontends", frontends},
                    {"backends", BackendsJson(status.backends)}});
}

HttpResponse BackendsReply(const absl::StatusOr<std::vector<BackendStatus>>& backends) {
  if (!backends.ok()) return ErrorReply(backends.status());
  return JsonReply({{"backends", BackendsJson(*backends)}});
}

// One at a time: a tree of them all would take ten times the memory of the text.
HttpResponse ConnectionsReply(const std::vector<ConnectionStatus>& connections) {
  HttpResponse reply{.body = R"({"connections":[)"};
  for (const ConnectionStatus& connection : connections) {
    if (&connection != connections.data()) reply.body += ',';
    reply.body += ReplyText({{"frontend", connection.frontend},
                             {"client", connection.client},
                             {"backend", connection.backend},
                             {"age_seconds", ReplySeconds(connection.age)},
                             {"bytes_to_backend", connection.bytes_to_backend},
                             {"bytes_to_client", connection.bytes_to_client}});
  }
  reply.body += "]}\n";
  return reply;
}

HttpResponse ChangeReply(const absl::StatusOr<Change>& change) {
  if (!change.ok()) return ErrorReply(change.status());
  nlohmann::json json = {{"changed", change->changed}, {"persisted", change->persisted}};
  if (!change->persisted) json["warning"] = change->warning;
  return JsonReply(json);
}

HttpResponse RebalanceReply(const absl::StatusOr<uint32_t>& closing) {
  return closing.ok() ? JsonReply({{"closing", *closing}}) : ErrorReply(closing.status());
}

HttpResponse ReloadReply(const ServerStatus& status) {
  return JsonReply({{"version", status.version}, {"reloads", status.reloads}});
}

void SendDetachedReply(int socket, const HttpResponse& reply) {
  const std::string text =
      absl::StrCat("HTTP/1.1 ", reply.status, " ", MHD_get_reason_phrase_for(reply.status),
                   "\r\nConnection: close\r\nContent-Type: ", reply.content_type,
                   "\r\nContent-Length: ", reply.body.size(), "\r\n\r\n", reply.body);
  send(socket, text.data(), text.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace apilb
