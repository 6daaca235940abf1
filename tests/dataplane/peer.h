// Real loopback sockets that play clients and backends. Every call blocks, for at most kPatience.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "dataplane/base/address.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

inline constexpr auto kPatience = std::chrono::seconds(30);

// Waits for something that another thread brings about.
bool Eventually(const std::function<bool()>& condition);

class Peer {
 public:
  explicit Peer(Descriptor socket = {});
  static Peer Connect(const Address& address);

  void Send(std::string_view bytes);
  // Sends until the socket is full, and returns how much it took.
  size_t SendWhatFits(std::string_view bytes);
  void SendFin();
  void Reset();
  // Fewer bytes come back only if the stream ends.
  std::string Read(size_t count);
  bool ReadsFin();
  bool ReadsReset();
  // Whether the other end's kernel has everything that was sent.
  bool Delivered() const;

 private:
  Descriptor socket_;
};

// A port on loopback. It refuses connections until Listen.
class Port {
 public:
  explicit Port(std::string_view ip = "127.0.0.1");

  // False if this host lacks the address.
  bool bound() const { return address_.port() != 0; }
  const Address& address() const { return address_; }
  int socket() const { return socket_.get(); }
  void Listen();
  Peer Accept();

 private:
  Descriptor socket_;
  Address address_;
};

}  // namespace apilb
