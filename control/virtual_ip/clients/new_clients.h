#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "control/virtual_ip/clients/client_messages.h"
#include "dataplane/base/address.h"
#include "dataplane/base/descriptor.h"
#include "dataplane/base/spsc_queue.h"

namespace apilb {

// Carries the virtual addresses' new clients from the accepting worker to the thread that tells the
// peers. The worker neither locks nor allocates. If the queue is full, a client is left to the next
// census.
class NewClients {
 public:
  // The ports of `addresses` are ignored.
  static absl::StatusOr<std::shared_ptr<NewClients>> Open(const std::vector<Address>& addresses);

  // For RelayOptions::on_accept. It ignores a client that has dialled any other address.
  void OnAccept(int socket);

  // The rest is for the telling thread.

  // Becomes readable when a client has come since Pop last returned nothing.
  int wake_socket() const { return wake_.get(); }
  std::optional<VirtualClient> Pop();

 private:
  NewClients(std::vector<Address> addresses, Descriptor wake);

  SpscQueue<VirtualClient> queue_;
  const std::vector<Address> addresses_;
  const Descriptor wake_;
  std::atomic<bool> woken_ = false;  // Saves a system call for each further client.
};

}  // namespace apilb
