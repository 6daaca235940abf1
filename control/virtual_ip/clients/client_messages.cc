#include "control/virtual_ip/clients/client_messages.h"

#include <algorithm>

namespace apilb {
namespace {

constexpr size_t kClientHeaderBytes = 11;
constexpr size_t kIpv4ClientBytes = 8;
constexpr size_t kIpv6ClientBytes = 20;

void AppendClientNumber(std::string& bytes, uint32_t number, int size) {
  while (size-- > 0) bytes.push_back(static_cast<char>(number >> (8 * size)));
}

uint32_t TakeClientNumber(std::string_view& bytes, int size) {
  uint32_t number = 0;
  for (const char byte : bytes.substr(0, size)) number = number << 8 | static_cast<uint8_t>(byte);
  bytes.remove_prefix(size);
  return number;
}

bool IsIpv4Client(const VirtualClient& one) { return one.client.family() == AF_INET; }

VirtualClient TakeVirtualClient(std::string_view& bytes, size_t ip_size) {
  const uint16_t dialled_port = TakeClientNumber(bytes, 2);
  Address::Bytes ip = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  std::copy_n(bytes.begin(), ip_size, ip.end() - ip_size);
  bytes.remove_prefix(ip_size);
  return {Address(ip, TakeClientNumber(bytes, 2)), dialled_port};
}

}  // namespace

size_t ClientsThatFit(std::span<const VirtualClient> clients) {
  size_t size = kClientHeaderBytes;
  for (size_t count = 0; count < clients.size(); ++count) {
    size += IsIpv4Client(clients[count]) ? kIpv4ClientBytes : kIpv6ClientBytes;
    if (size > ClientMessage::kMaxBytes) return count;
  }
  return clients.size();
}

std::string WriteClientMessage(const ClientMessage& message) {
  const size_t of_ipv4 = std::ranges::count_if(message.clients, IsIpv4Client);
  std::string bytes;
  AppendClientNumber(bytes, static_cast<uint8_t>(message.kind), 1);
  AppendClientNumber(bytes, message.generation, 4);
  AppendClientNumber(bytes, message.part, 2);
  AppendClientNumber(bytes, message.parts, 2);
  AppendClientNumber(bytes, of_ipv4, 1);
  AppendClientNumber(bytes, message.clients.size() - of_ipv4, 1);
  for (const bool is_ipv4 : {true, false}) {
    for (const VirtualClient& one : message.clients) {
      if (IsIpv4Client(one) != is_ipv4) continue;
      AppendClientNumber(bytes, one.dialled_port, 2);
      bytes.append(one.client.ip_bytes().begin(), one.client.ip_bytes().end());
      AppendClientNumber(bytes, one.client.port(), 2);
    }
  }
  return bytes;
}

std::optional<ClientMessage> ReadClientMessage(std::string_view bytes) {
  using Kind = ClientMessage::Kind;
  if (bytes.size() < kClientHeaderBytes || bytes.size() > ClientMessage::kMaxBytes) {
    return std::nullopt;
  }
  ClientMessage message;
  message.kind = static_cast<Kind>(TakeClientNumber(bytes, 1));
  message.generation = TakeClientNumber(bytes, 4);
  message.part = TakeClientNumber(bytes, 2);
  message.parts = TakeClientNumber(bytes, 2);
  const size_t of_ipv4 = TakeClientNumber(bytes, 1);
  const size_t of_ipv6 = TakeClientNumber(bytes, 1);
  if (message.kind < Kind::kArrivals || message.kind > Kind::kAsk ||
      (message.kind == Kind::kCensus && message.part >= message.parts) ||
      bytes.size() < of_ipv4 * kIpv4ClientBytes + of_ipv6 * kIpv6ClientBytes) {
    return std::nullopt;
  }
  for (size_t i = 0; i < of_ipv4 + of_ipv6; ++i) {
    message.clients.push_back(TakeVirtualClient(bytes, i < of_ipv4 ? 4 : 16));
    if (IsIpv4Client(message.clients.back()) != (i < of_ipv4)) return std::nullopt;
  }
  return message;
}

}  // namespace apilb
