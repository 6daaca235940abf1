#include "control/api/api_reply.h"

#include <microhttpd.h>
#include <sys/socket.h>

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "control/api/status_json.h"

namespace apilb {
namespace {

// As ASCII, and with bad UTF-8 replaced, since a reason may quote a backend.
std::string ReplyText(const nlohmann::json& json) {
  return json.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

HttpResponse JsonReply(const nlohmann::json& json) { return {.body = ReplyText(json) + "\n"}; }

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

HttpResponse StatusReply(const ServerStatus& status) { return JsonReply(ToJson(status)); }

HttpResponse BackendsReply(const absl::StatusOr<std::vector<BackendStatus>>& backends) {
  if (!backends.ok()) return ErrorReply(backends.status());
  return JsonReply({{"backends", ToJson(*backends)}});
}

HttpResponse PoolsReply(const std::vector<PoolStatus>& pools) {
  return JsonReply({{"pools", ToJson(pools)}});
}

// One at a time: a tree of them all would take ten times the memory of the text.
HttpResponse ConnectionsReply(const std::vector<ConnectionStatus>& connections) {
  HttpResponse reply{.body = R"({"connections":[)"};
  for (const ConnectionStatus& connection : connections) {
    if (&connection != connections.data()) reply.body += ',';
    reply.body += ReplyText(ToJson(connection));
  }
  reply.body += "]}\n";
  return reply;
}

HttpResponse ChangeReply(const absl::StatusOr<Change>& change) {
  return change.ok() ? JsonReply(ToJson(*change)) : ErrorReply(change.status());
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
