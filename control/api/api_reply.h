// The replies of the control API.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/api/http_message.h"
#include "control/status.h"

namespace apilb {

HttpResponse ErrorReply(int status, std::string_view message);
HttpResponse ErrorReply(const absl::Status& error);

HttpResponse StatusReply(const ServerStatus& status);
HttpResponse BackendsReply(const absl::StatusOr<std::vector<BackendStatus>>& backends);
HttpResponse PoolsReply(const std::vector<PoolStatus>& pools);
HttpResponse ConnectionsReply(const absl::StatusOr<std::vector<ConnectionStatus>>& connections);
HttpResponse ClientsReply(const absl::StatusOr<std::vector<ClientStatus>>& clients);
HttpResponse ChangeReply(const absl::StatusOr<Change>& change);
HttpResponse CountReply(const char* key, const absl::StatusOr<uint32_t>& count);
HttpResponse ReleaseReply(const absl::StatusOr<bool>& changed);
HttpResponse ReloadReply(const ServerStatus& status);

// Sends a short reply on a socket that was detached from its server. It does not wait.
void SendDetachedReply(int socket, const HttpResponse& reply);

}  // namespace apilb
