#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "control/virtual_ip/clients/client_messages.h"
#include "dataplane/base/address.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

// Lists the TCP connections to the virtual addresses, a slice at a time, from the kernel's table of
// sockets. So it costs the workers nothing, and also finds connections that came through a reload,
// wait to be accepted or belong to another program. One thread at a time may use it.
class ClientCensus {
 public:
  // It stops counting at `limit` clients.
  ClientCensus(const std::vector<Address>& addresses, size_t limit);

  // Reads about a thousand more sockets, without blocking. Returns whether the census is complete.
  absl::StatusOr<bool> Continue();
  std::vector<VirtualClient> TakeClients() { return std::move(clients_); }

 private:
  struct Query {
    Address address;
    int socket_family;
  };

  std::vector<Query> queries_;  // Those that have not ended. The last may be under way.
  Descriptor answers_;
  size_t limit_;
  std::vector<VirtualClient> clients_;
};

}  // namespace apilb
