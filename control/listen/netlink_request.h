// Builds netlink requests, and reads what the kernel sends. Nothing else knows netlink's framing.
#pragma once

#include <linux/netlink.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <string>

#include "dataplane/base/descriptor.h"

namespace apilb {

using OnNetlinkMessage = std::function<void(const nlmsghdr&)>;

// One or more messages that reach the kernel together. Together they must fit in kMaxBytes.
class NetlinkRequest {
 public:
  static constexpr size_t kMaxBytes = 2048;

  NetlinkRequest() = default;
  NetlinkRequest(const NetlinkRequest&) = delete;
  NetlinkRequest& operator=(const NetlinkRequest&) = delete;

  // Starts a message with its family's own `head`.
  template <typename Head>
  void Add(uint16_t type, uint16_t flags, const Head& head) {
    AddMessage(type, flags, &head, sizeof head);
  }

  // These four add an attribute to the latest message.
  template <typename Value>
  void Put(uint16_t attribute, const Value& value) {
    PutAttribute(attribute, &value, sizeof value);
  }
  void PutBytes(uint16_t attribute, std::span<const uint8_t> bytes) {
    PutAttribute(attribute, bytes.data(), bytes.size());
  }
  void PutText(uint16_t attribute, const std::string& text) {
    PutAttribute(attribute, text.c_str(), text.size() + 1);
  }
  void PutNested(uint16_t attribute, const std::function<void()>& put_inside);

  struct Outcome {
    bool asked = false;  // False if the request did not reach the kernel.
    int error = 0;       // An errno: why it did not, or the kernel's first refusal.
  };

  // Sends the messages, and passes each answer to `on_answer`. It never waits, since the kernel
  // answers within the calls that send and receive.
  Outcome Send(int protocol, const OnNetlinkMessage& on_answer = {}) const;
  // Sends the messages, and returns the socket on which ReceiveNetlink reads the answers, for a
  // dump that is too long to read at once. If it is invalid, see errno.
  Descriptor Begin(int protocol) const;

 private:
  void AddMessage(uint16_t type, uint16_t flags, const void* head, size_t head_size);
  void PutAttribute(uint16_t attribute, const void* value, size_t value_size);
  size_t size() const;

  alignas(nlmsghdr) std::array<char, kMaxBytes> bytes_{};
  nlmsghdr* latest_ = nullptr;
};

// A socket that does not block, subscribed to the multicast `groups`. If it is invalid, see errno.
Descriptor OpenNetlink(int protocol, uint32_t groups = 0);

// Reads one datagram, and passes on its messages. Returns 0, or an errno: EAGAIN if nothing has
// come, or the error that the datagram reports.
int ReceiveNetlink(int socket, const OnNetlinkMessage& on_message);

// The head of a message that the kernel sent, or null if the message is too short to have one.
template <typename Head>
const Head* NetlinkHead(const nlmsghdr& message) {
  if (message.nlmsg_len < NLMSG_LENGTH(sizeof(Head))) return nullptr;
  return reinterpret_cast<const Head*>(&message + 1);
}

// Returns the payload of an attribute of a message that the kernel sent, or nothing if it is
// absent.
std::span<const uint8_t> AttributeAfter(const nlmsghdr& message, size_t head_size, uint16_t type);
template <typename Head>
std::span<const uint8_t> AttributeOf(const nlmsghdr& message, uint16_t type) {
  return AttributeAfter(message, sizeof(Head), type);
}

// Returns the value in such a payload, or zero if it has another size.
template <typename Value>
Value ValueOfAttribute(std::span<const uint8_t> bytes) {
  Value value{};
  if (bytes.size() == sizeof value) std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

}  // namespace apilb
