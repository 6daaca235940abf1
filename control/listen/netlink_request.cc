#include "control/listen/netlink_request.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

namespace apilb {
namespace {

// Returns the error that one of the messages reports, or 0.
int PassOnNetlinkMessages(const char* datagram, size_t length, const OnNetlinkMessage& on_message) {
  for (size_t at = 0; at + sizeof(nlmsghdr) <= length;) {
    const auto* message = reinterpret_cast<const nlmsghdr*>(datagram + at);
    if (message->nlmsg_len < sizeof(nlmsghdr) || message->nlmsg_len > length - at) return EBADMSG;
    at += NLMSG_ALIGN(message->nlmsg_len);
    if (message->nlmsg_type >= NLMSG_MIN_TYPE && on_message) on_message(*message);
    if (message->nlmsg_type != NLMSG_ERROR) continue;
    const auto* outcome = NetlinkHead<nlmsgerr>(*message);
    return outcome != nullptr ? -outcome->error : EBADMSG;
  }
  return 0;
}

}  // namespace

void NetlinkRequest::AddMessage(uint16_t type, uint16_t flags, const void* head, size_t head_size) {
  latest_ = reinterpret_cast<nlmsghdr*>(bytes_.data() + size());
  latest_->nlmsg_len = NLMSG_SPACE(head_size);
  latest_->nlmsg_type = type;
  latest_->nlmsg_flags = NLM_F_REQUEST | flags;
  std::memcpy(latest_ + 1, head, head_size);
}

void NetlinkRequest::PutAttribute(uint16_t attribute, const void* value, size_t value_size) {
  const nlattr head{static_cast<uint16_t>(sizeof(nlattr) + value_size), attribute};
  std::memcpy(bytes_.data() + size(), &head, sizeof head);
  std::memcpy(bytes_.data() + size() + sizeof head, value, value_size);
  latest_->nlmsg_len += NLMSG_ALIGN(head.nla_len);
}

void NetlinkRequest::PutNested(uint16_t attribute, const std::function<void()>& put_inside) {
  const size_t start = size();
  latest_->nlmsg_len += sizeof(nlattr);
  put_inside();
  const nlattr head{static_cast<uint16_t>(size() - start),
                    static_cast<uint16_t>(attribute | NLA_F_NESTED)};
  std::memcpy(bytes_.data() + start, &head, sizeof head);
}

size_t NetlinkRequest::size() const {
  if (latest_ == nullptr) return 0;
  return reinterpret_cast<const char*>(latest_) - bytes_.data() + latest_->nlmsg_len;
}

NetlinkRequest::Outcome NetlinkRequest::Send(int protocol,
                                             const OnNetlinkMessage& on_answer) const {
  const Descriptor kernel = OpenNetlink(protocol);
  if (!kernel.valid() || send(kernel.get(), bytes_.data(), size(), 0) < 0) return {.error = errno};
  int error = 0;
  while (error == 0) error = ReceiveNetlink(kernel.get(), on_answer);
  return {.asked = true, .error = error == EAGAIN ? 0 : error};
}

Descriptor OpenNetlink(int protocol, uint32_t groups) {
  Descriptor opened(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol));
  const sockaddr_nl own{.nl_family = AF_NETLINK, .nl_groups = groups};
  if (!opened.valid() ||
      bind(opened.get(), reinterpret_cast<const sockaddr*>(&own), sizeof own) != 0) {
    return {};
  }
  return opened;
}

int ReceiveNetlink(int socket, const OnNetlinkMessage& on_message) {
  // The kernel fills no datagram of a dump beyond 8 KiB for a reader that offers no more.
  alignas(nlmsghdr) std::array<char, 8192> datagram;
  const ssize_t length = recv(socket, datagram.data(), datagram.size(), MSG_TRUNC);
  if (length < 0) return errno;
  if (static_cast<size_t>(length) > datagram.size()) return ENOBUFS;
  return PassOnNetlinkMessages(datagram.data(), length, on_message);
}

}  // namespace apilb
