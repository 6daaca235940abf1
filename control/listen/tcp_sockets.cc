#include "control/listen/tcp_sockets.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cstdint>
#include <cstring>
#include <map>

#include "control/listen/netlink_request.h"

namespace apilb {
namespace {

constexpr size_t kMaxSourcesExamined = 256;

inet_diag_req_v2 TcpQuery(int family) {
  inet_diag_req_v2 query{.sdiag_family = static_cast<uint8_t>(family),
                         .sdiag_protocol = IPPROTO_TCP};
  query.id.idiag_cookie[0] = query.id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  return query;
}

// The socket that a packet from `peer` to `own` would reach: their connection, or else a listener.
std::optional<inet_diag_msg> FindTcpSocket(const Address& own, const std::optional<Address>& peer) {
  inet_diag_req_v2 query = TcpQuery(own.family());
  query.id.idiag_sport = htons(own.port());
  std::memcpy(query.id.idiag_src, own.ip_bytes().data(), own.ip_bytes().size());
  if (peer) {
    query.id.idiag_dport = htons(peer->port());
    std::memcpy(query.id.idiag_dst, peer->ip_bytes().data(), peer->ip_bytes().size());
  }
  NetlinkRequest request;
  request.Add(SOCK_DIAG_BY_FAMILY, 0, query);
  std::optional<inet_diag_msg> found;
  request.Send(NETLINK_SOCK_DIAG, [&found](const nlmsghdr& answer) {
    if (const auto* head = NetlinkHead<inet_diag_msg>(answer)) found = *head;
  });
  return found;
}

std::optional<Address> EndOfTcpSocket(int family, const void* ip, uint16_t network_port) {
  if (family == AF_INET) {
    sockaddr_in end{.sin_family = AF_INET, .sin_port = network_port};
    std::memcpy(&end.sin_addr, ip, sizeof end.sin_addr);
    return Address::FromSockaddr(reinterpret_cast<const sockaddr*>(&end));
  }
  sockaddr_in6 end{.sin6_family = AF_INET6, .sin6_port = network_port};
  std::memcpy(&end.sin6_addr, ip, sizeof end.sin6_addr);
  return Address::FromSockaddr(reinterpret_cast<const sockaddr*>(&end));
}

// The source of one established connection to `target` for each source IP, by that IP.
std::map<Address, Address> SourcesConnectedTo(const Address& target) {
  inet_diag_req_v2 query = TcpQuery(target.family());
  query.idiag_states = 1U << TCP_ESTABLISHED;
  query.id.idiag_dport = htons(target.port());
  NetlinkRequest request;
  request.Add(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, query);
  std::map<Address, Address> sources;
  request.Send(NETLINK_SOCK_DIAG, [&](const nlmsghdr& answer) {
    const auto* head = NetlinkHead<inet_diag_msg>(answer);
    if (head == nullptr || sources.size() >= kMaxSourcesExamined) return;
    const inet_diag_sockid& id = head->id;
    const auto source = EndOfTcpSocket(head->idiag_family, id.idiag_src, id.idiag_sport);
    if (source && EndOfTcpSocket(head->idiag_family, id.idiag_dst, id.idiag_dport) == target) {
      sources.emplace(source->WithPort(0), *source);
    }
  });
  return sources;
}

}  // namespace

bool HasDualStackListener(const Address& address) {
  const std::optional<inet_diag_msg> listener = FindTcpSocket(address, std::nullopt);
  return listener && listener->idiag_family == AF_INET6;
}

std::optional<Address> BoundAddressOfListener(const Address& address) {
  const std::optional<inet_diag_msg> listener = FindTcpSocket(address, std::nullopt);
  if (!listener) return std::nullopt;
  return EndOfTcpSocket(listener->idiag_family, listener->id.idiag_src, listener->id.idiag_sport);
}

bool IsListenerOf(const Address& address, int socket) {
  const std::optional<inet_diag_msg> listener = FindTcpSocket(address, std::nullopt);
  struct stat about {};
  return listener && fstat(socket, &about) == 0 && S_ISSOCK(about.st_mode) &&
         listener->idiag_inode == about.st_ino;
}

std::optional<Address> FindRewrittenSource(const Address& target) {
  for (const auto& [ip, source] : SourcesConnectedTo(target)) {
    // Without NAT, the accepting end of a connection has the same two addresses, swapped.
    const std::optional<inet_diag_msg> accepting = FindTcpSocket(target, source);
    if (!accepting || accepting->idiag_state != TCP_LISTEN) continue;
    // The connection may merely have ended since it was listed.
    const std::optional<inet_diag_msg> connecting = FindTcpSocket(source, target);
    if (connecting && connecting->idiag_state == TCP_ESTABLISHED) return source;
  }
  return std::nullopt;
}

}  // namespace apilb
