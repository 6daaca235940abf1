#include "control/virtual_ip/clients/prod.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <random>
#include <span>
#include <utility>

#include "control/base/files.h"
#include "dataplane/kernel/socket_options.h"

namespace apilb {
namespace {

constexpr uint8_t kProdHopLimit = 64;
// A prod counts against the socket's buffer until its next hop has answered ARP, so those for
// machines that are gone must not fill it.
constexpr int kProdBufferBytes = 16 << 20;

uint32_t SumOfWords(std::span<const uint8_t> bytes) {
  uint32_t sum = 0;
  for (size_t i = 0; i < bytes.size(); i += 2) sum += (bytes[i] << 8) | bytes[i + 1];
  return sum;
}

tcphdr StraySegment(const Address& from, const Address& to, uint32_t sequence, uint8_t flags) {
  tcphdr segment{};
  segment.th_sport = htons(from.port());
  segment.th_dport = htons(to.port());
  segment.th_seq = segment.th_ack = htonl(sequence);
  segment.th_off = sizeof segment / 4;
  segment.th_flags = flags;
  segment.th_win = htons(UINT16_MAX);
  // The pseudo-headers of both families add up to the same terms.
  uint32_t sum = SumOfWords(from.ip_bytes()) + SumOfWords(to.ip_bytes()) + IPPROTO_TCP +
                 sizeof segment +
                 SumOfWords({reinterpret_cast<const uint8_t*>(&segment), sizeof segment});
  while (sum > UINT16_MAX) sum = (sum & UINT16_MAX) + (sum >> 16);
  segment.th_sum = htons(~sum);
  return segment;
}

template <typename IpHeader>
ssize_t SendSegment(int socket, const IpHeader& header, const tcphdr& segment, const Address& to) {
  const struct {
    IpHeader header;
    tcphdr segment;
  } packet{header, segment};
  sockaddr_storage storage;
  const socklen_t length = to.WithPort(0).ToSockaddr(storage);
  return sendto(socket, &packet, sizeof packet, 0, reinterpret_cast<sockaddr*>(&storage), length);
}

}  // namespace

Prodder::Prodder(Descriptor socket)
    : socket_(std::move(socket)), sequence_(std::random_device()()) {}

absl::StatusOr<Prodder> Prodder::Open(int family) {
  // With IPPROTO_RAW the socket receives nothing, and may send from an address that is elsewhere.
  Descriptor raw(socket(family, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_RAW));
  if (!raw.valid()) {
    if (errno != EPERM) return ErrnoError("cannot open a raw socket for --virtual-ip");
    return absl::FailedPreconditionError(
        "--virtual-ip needs CAP_NET_RAW to reset the clients of a former holder; grant that "
        "capability");
  }
  if (!SetOption(raw.get(), SOL_SOCKET, SO_SNDBUFFORCE, kProdBufferBytes)) {
    SetOption(raw.get(), SOL_SOCKET, SO_SNDBUF, kProdBufferBytes);
  }
  return Prodder(std::move(raw));
}

bool Prodder::Prod(const Address& dialled, const Address& client) {
  return Send(dialled, client, TH_ACK) && Send(dialled, client, TH_SYN | TH_ACK);
}

bool Prodder::Send(const Address& dialled, const Address& client, uint8_t tcp_flags) {
  // A client may ignore a prod that happens to lie in its window, so each has other numbers.
  sequence_ = sequence_ * 1664525 + 1013904223;
  const tcphdr segment = StraySegment(dialled, client, sequence_, tcp_flags);
  ssize_t sent = 0;
  if (client.family() == AF_INET) {
    iphdr header{};  // The kernel fills in the length and the checksum.
    header.version = 4;
    header.ihl = sizeof header / 4;
    header.ttl = kProdHopLimit;
    header.protocol = IPPROTO_TCP;
    std::memcpy(&header.saddr, dialled.ip_bytes().data(), sizeof header.saddr);
    std::memcpy(&header.daddr, client.ip_bytes().data(), sizeof header.daddr);
    sent = SendSegment(socket_.get(), header, segment, client);
  } else {
    ip6_hdr header{};
    header.ip6_vfc = 6 << 4;
    header.ip6_plen = htons(sizeof segment);
    header.ip6_nxt = IPPROTO_TCP;
    header.ip6_hlim = kProdHopLimit;
    std::memcpy(&header.ip6_src, dialled.bytes().data(), sizeof header.ip6_src);
    std::memcpy(&header.ip6_dst, client.bytes().data(), sizeof header.ip6_dst);
    sent = SendSegment(socket_.get(), header, segment, client);
  }
  return sent >= 0 || (errno != EAGAIN && errno != ENOBUFS);
}

}  // namespace apilb
