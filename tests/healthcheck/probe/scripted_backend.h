#pragma once

#include <gtest/gtest.h>
#include <poll.h>

#include <chrono>
#include <string>

#include "dataplane/base/address.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

inline constexpr std::chrono::milliseconds kScriptPatience = std::chrono::seconds(30);

// A plain HTTP backend that the test plays by hand.
class ScriptedBackend {
 public:
  ScriptedBackend() : listener_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_storage storage{};
    auto* raw = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = Address::Parse("127.0.0.1:0")->ToSockaddr(storage);
    EXPECT_EQ(bind(listener_.get(), raw, size), 0);
    EXPECT_EQ(listen(listener_.get(), 64), 0);
    EXPECT_EQ(getsockname(listener_.get(), raw, &size), 0);
    address_ = Address::FromSockaddr(raw).value_or(Address());
  }

  const Address& address() const { return address_; }
  bool HasCaller(std::chrono::milliseconds limit) { return Readable(listener_, limit); }
  Descriptor Accept() {
    return Descriptor(HasCaller(kScriptPatience) ? accept(listener_.get(), nullptr, nullptr) : -1);
  }

  // Empty when its peer has closed the connection.
  static std::string Read(const Descriptor& peer) {
    if (!Readable(peer, kScriptPatience)) return "nothing came";
    std::string text(4096, '\0');
    text.resize(std::max<ssize_t>(0, recv(peer.get(), text.data(), text.size(), 0)));
    return text;
  }
  static void Send(const Descriptor& peer, const std::string& text) {
    send(peer.get(), text.data(), text.size(), MSG_NOSIGNAL);
  }
  static void Answer(const Descriptor& peer, int status, const std::string& body) {
    Send(peer, "HTTP/1.1 " + std::to_string(status) +
                   " Status\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body);
  }
  static void Pass(const Descriptor& peer) {
    EXPECT_TRUE(Read(peer).starts_with("GET /readyz HTTP/1.1\r\n"));
    Answer(peer, 200, "ok");
  }

 private:
  static bool Readable(const Descriptor& socket, std::chrono::milliseconds limit) {
    pollfd waiting{.fd = socket.get(), .events = POLLIN};
    return poll(&waiting, 1, static_cast<int>(limit.count())) == 1;
  }

  Descriptor listener_;
  Address address_;
};

}  // namespace apilb
