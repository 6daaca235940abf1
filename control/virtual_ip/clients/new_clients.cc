#include "control/virtual_ip/clients/new_clients.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "control/base/files.h"

namespace apilb {
namespace {

constexpr size_t kNewClientsQueued = 4096;

// `ask` is getsockname or getpeername.
std::optional<Address> EndOfAccepted(int socket, int (*ask)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  auto* raw = reinterpret_cast<sockaddr*>(&storage);
  return ask(socket, raw, &length) == 0 ? Address::FromSockaddr(raw) : std::nullopt;
}

}  // namespace

NewClients::NewClients(std::vector<Address> addresses, Descriptor wake)
    : queue_(kNewClientsQueued), addresses_(std::move(addresses)), wake_(std::move(wake)) {}

absl::StatusOr<std::shared_ptr<NewClients>> NewClients::Open(
    const std::vector<Address>& addresses) {
  Descriptor wake(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (!wake.valid()) return ErrnoError("eventfd");
  return std::shared_ptr<NewClients>(new NewClients(addresses, std::move(wake)));
}

void NewClients::OnAccept(int socket) {
  const std::optional<Address> dialled = EndOfAccepted(socket, getsockname);
  if (!dialled || std::ranges::count(addresses_, dialled->bytes(), &Address::bytes) == 0) return;
  const std::optional<Address> client = EndOfAccepted(socket, getpeername);
  if (!client || !queue_.Push({*client, dialled->port()})) return;
  if (!woken_.exchange(true)) eventfd_write(wake_.get(), 1);
}

std::optional<VirtualClient> NewClients::Pop() {
  if (const std::optional<VirtualClient> client = queue_.Pop()) return client;
  // The worker pushes, sets the flag and then writes. Undoing that in the opposite order loses no
  // wake-up: a client that is pushed after the last look finds the flag clear.
  eventfd_t count = 0;
  eventfd_read(wake_.get(), &count);
  woken_.exchange(false);
  return queue_.Pop();
}

}  // namespace apilb
