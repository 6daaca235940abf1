#include "control/listen/netlink_request.h"

#include <libmnl/libmnl.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

namespace apilb {
namespace {

int PassOnNetlinkMessage(const nlmsghdr* message, void* on_message) {
  const OnNetlinkMessage& call = **static_cast<const OnNetlinkMessage**>(on_message);
  if (call) call(*message);
  return MNL_CB_OK;
}

}  // namespace

void NetlinkRequest::AddMessage(uint16_t type, uint16_t flags, const void* head, size_t head_size) {
  latest_ = mnl_nlmsg_put_header(bytes_.data() + size());
  latest_->nlmsg_type = type;
  latest_->nlmsg_flags = NLM_F_REQUEST | flags;
  std::memcpy(mnl_nlmsg_put_extra_header(latest_, head_size), head, head_size);
}

void NetlinkRequest::PutAttribute(uint16_t attribute, const void* value, size_t value_size) {
  mnl_attr_put(latest_, attribute, value_size, value);
}

void NetlinkRequest::PutNested(uint16_t attribute, const std::function<void()>& put_inside) {
  nlattr* nest = mnl_attr_nest_start(latest_, attribute);
  put_inside();
  mnl_attr_nest_end(latest_, nest);
}

size_t NetlinkRequest::size() const {
  if (latest_ == nullptr) return 0;
  return reinterpret_cast<const char*>(latest_) - bytes_.data() + latest_->nlmsg_len;
}

Descriptor NetlinkRequest::Begin(int protocol) const {
  Descriptor kernel = OpenNetlink(protocol);
  if (!kernel.valid() || send(kernel.get(), bytes_.data(), size(), 0) < 0) return {};
  return kernel;
}

NetlinkRequest::Outcome NetlinkRequest::Send(int protocol,
                                             const OnNetlinkMessage& on_answer) const {
  const Descriptor kernel = Begin(protocol);
  if (!kernel.valid()) return {.error = errno};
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
  const OnNetlinkMessage* call = &on_message;
  const int outcome = mnl_cb_run(datagram.data(), length, 0, 0, PassOnNetlinkMessage, &call);
  return outcome == MNL_CB_ERROR ? errno : 0;
}

std::span<const uint8_t> AttributeAfter(const nlmsghdr& message, size_t head_size, uint16_t type) {
  const auto* end = static_cast<const char*>(mnl_nlmsg_get_payload_tail(&message));
  for (auto* at = static_cast<const nlattr*>(mnl_nlmsg_get_payload_offset(&message, head_size));
       mnl_attr_ok(at, static_cast<int>(end - reinterpret_cast<const char*>(at)));
       at = mnl_attr_next(at)) {
    if (mnl_attr_get_type(at) == type) {
      return {static_cast<const uint8_t*>(mnl_attr_get_payload(at)), mnl_attr_get_payload_len(at)};
    }
  }
  return {};
}

}  // namespace apilb
