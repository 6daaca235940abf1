#include "control/virtual_ip/clients/client_census.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "control/listen/netlink_request.h"

namespace apilb {
namespace {

constexpr int kDatagramsInSlice = 16;
// The states in which the client may still be waiting for the holder.
constexpr uint32_t kAwaitedStates = 1U << TCP_ESTABLISHED | 1U << TCP_CLOSE_WAIT |
                                    1U << TCP_FIN_WAIT1 | 1U << TCP_CLOSING | 1U << TCP_LAST_ACK;

// Has the kernel leave out the sockets whose own address is not `address`.
std::vector<uint8_t> FilterByOwnAddress(const Address& address) {
  const size_t header = sizeof(inet_diag_bc_op) + sizeof(inet_diag_hostcond);
  std::vector<uint8_t> filter(header + address.ip_bytes().size());
  // A jump to the filter's end accepts the socket, and a jump beyond it rejects the socket.
  const inet_diag_bc_op operation{.code = INET_DIAG_BC_S_COND,
                                  .yes = static_cast<uint8_t>(filter.size()),
                                  .no = static_cast<uint16_t>(filter.size() + 4)};
  const inet_diag_hostcond condition{
      .family = static_cast<uint8_t>(address.family()),
      .prefix_len = static_cast<uint8_t>(8 * address.ip_bytes().size()),
      .port = -1};
  std::memcpy(filter.data(), &operation, sizeof operation);
  std::memcpy(filter.data() + sizeof operation, &condition, sizeof condition);
  std::memcpy(filter.data() + header, address.ip_bytes().data(), address.ip_bytes().size());
  return filter;
}

Descriptor AskForSockets(const Address& address, int socket_family) {
  NetlinkRequest request;
  request.Add(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP,
              inet_diag_req_v2{.sdiag_family = static_cast<uint8_t>(socket_family),
                               .sdiag_protocol = IPPROTO_TCP,
                               .idiag_states = kAwaitedStates});
  request.PutBytes(INET_DIAG_REQ_BYTECODE, FilterByOwnAddress(address));
  return request.Begin(NETLINK_SOCK_DIAG);
}

VirtualClient ClientOfSocket(const inet_diag_msg& socket) {
  Address::Bytes ip = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  const size_t size = socket.idiag_family == AF_INET ? 4 : 16;
  std::memcpy(ip.data() + ip.size() - size, socket.id.idiag_dst, size);
  return {Address(ip, ntohs(socket.id.idiag_dport)), ntohs(socket.id.idiag_sport)};
}

absl::Status CannotCountClients(int error) {
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot list the clients of the virtual IP: ", std::generic_category().message(error),
      "; --virtual-ip needs AF_NETLINK sockets and the kernel's module tcp_diag"));
}

}  // namespace

ClientCensus::ClientCensus(const std::vector<Address>& addresses, size_t limit) : limit_(limit) {
  for (const Address& address : addresses) {
    // A listener on [::] accepts IPv4 clients with IPv6 sockets.
    queries_.push_back({address, AF_INET6});
    if (address.family() == AF_INET) queries_.push_back({address, AF_INET});
  }
}

absl::StatusOr<bool> ClientCensus::Continue() {
  const auto collect = [this](const nlmsghdr& message) {
    const auto* socket = NetlinkHead<inet_diag_msg>(message);
    if (socket != nullptr && clients_.size() < limit_) clients_.push_back(ClientOfSocket(*socket));
  };
  for (int i = 0; i < kDatagramsInSlice && !queries_.empty(); ++i) {
    if (!answers_.valid()) {
      answers_ = AskForSockets(queries_.back().address, queries_.back().socket_family);
      if (!answers_.valid()) return CannotCountClients(errno);
    }
    const int error = ReceiveNetlink(answers_.get(), collect);
    if (error == 0) continue;
    if (error != EAGAIN) return CannotCountClients(error);
    // The kernel writes each datagram as the one before is read, so the list has ended.
    answers_ = {};
    queries_.pop_back();
  }
  return queries_.empty();
}

}  // namespace apilb
