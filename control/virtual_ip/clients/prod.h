#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "dataplane/base/address.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

// Frees a client whose connection ended on a former holder of a virtual address. A prod is a stray
// TCP segment from that address, with arbitrary sequence numbers. The client answers with the right
// ones, and the kernel of the present holder, which knows no such connection, resets it. A
// connection that the present holder does know is not harmed.
//
// Each prod is sent in two forms, for the sake of connection tracking. A bare ACK makes the
// sender's own firewall expect the answer. But a firewall or NAT that has followed the client's
// connection takes that ACK for invalid, whereas it lets a SYN-ACK pass as a late duplicate.
//
// Any machine on the link may send the prod. Linux answers at most one every 500 ms on each
// connection. One thread at a time may use a Prodder, and no call blocks.
class Prodder {
 public:
  // `family` is AF_INET or AF_INET6. Fails, with the remedy, without CAP_NET_RAW.
  static absl::StatusOr<Prodder> Open(int family);

  // `dialled` is the virtual address with the port that `client` connected to. Returns false if the
  // socket's buffer is full, so that the prod is worth trying again soon. A prod that cannot be
  // routed counts as sent.
  bool Prod(const Address& dialled, const Address& client);

 private:
  explicit Prodder(Descriptor socket);
  bool Send(const Address& dialled, const Address& client, uint8_t tcp_flags);

  Descriptor socket_;
  uint32_t sequence_;
};

}  // namespace apilb
