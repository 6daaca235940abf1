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

// One at a time: a tree of them all would take ten times the memory of the text.
template <typename Item>
HttpResponse LongListReply(const char* key, const absl::StatusOr<std::vector<Item>>& items) {
  if (!items.ok()) return ErrorReply(items.status());
  HttpResponse reply{.body = absl::StrCat("{\"", key, "\":[")};
  for (const Item& item : *items) {
    if (&item != items->data()) reply.body += ',';
    reply.body += ReplyText(ToJson(item));
  }
  reply.body += "]}\n";
  return reply;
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

HttpResponse StatusReply(const ServerStatus& status) { return JsonReply(ToJson(status)); }

HttpResponse BackendsReply(const absl::StatusOr<std::vector<BackendStatus>>& backends) {
  if (!backends.ok()) return ErrorReply(backends.status());
  return JsonReply({{"backends", ToJson(*backends)}});
}

HttpResponse PoolsReply(const std::vector<PoolStatus>& pools) {
  return JsonReply({{"pools", ToJson(pools)}});
}

HttpResponse ConnectionsReply(const absl::StatusOr<std::vector<ConnectionStatus>>& connections) {
  return LongListReply("connections", connections);
}

HttpResponse ClientsReply(const absl::StatusOr<std::vector<ClientStatus>>& clients) {
  return LongListReply("clients", clients);
}

HttpResponse ChangeReply(const absl::StatusOr<Change>& change) {
  return change.ok() ? JsonReply(ToJson(*change)) : ErrorReply(change.status());
}

HttpResponse CountReply(const char* key, const absl::StatusOr<uint32_t>& count) {
  return count.ok() ? JsonReply({{key, *count}}) : ErrorReply(count.status());
}

HttpResponse ReleaseReply(const absl::StatusOr<bool>& changed) {
  return changed.ok() ? JsonReply({{"changed", *changed}}) : ErrorReply(changed.status());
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
